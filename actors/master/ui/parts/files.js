// The files of an agent or the master: a live tail, and a browser of sandboxes.

import { h } from '../core/dom.js';
import { bytes, naturalKey } from '../core/format.js';
import { keep, poll, redraw } from '../core/frame.js';
import { url, via, watch } from '../core/http.js';
import { chosen, href, route } from '../core/router.js';
import { Tail, plain } from '../core/tail.js';
import { icon } from './icons.js';
import { empty, loaded, notice, refusal, segments, spinner } from './layout.js';
import { list } from './table.js';
import { ago } from './values.js';

const STREAMS = [
  { id: 'stdout', label: 'stdout' },
  { id: 'stderr', label: 'stderr' },
];
const NO_SANDBOX = 'A sandbox is made when its task starts, and removed some time after it has ended.';

/** Where an agent serves the sandbox of one run of an executor. */
export function sandboxOf({ agentId, frameworkId, executorId }, run = 'latest') {
  return { agentId, root: `/frameworks/${frameworkId}/executors/${executorId}/runs/${run}` };
}

function download(agentId, path, label) {
  const target = url(via(agentId, 'files/download'), { path });
  return h('a.button.square', { href: target, download: '', title: label, 'aria-label': label }, icon('download'));
}

/** The end of a file as it grows. It stays at the bottom unless the user scrolls up. `absent` explains a 404. */
export function tail(agentId, path, head, absent) {
  const key = `tail ${agentId} ${path}`;
  const { data, error } = poll(key, 1, (signal, own = new Tail(agentId, path)) => own.advance(signal));
  const view = keep(`view ${key}`, () => ({ follows: true }));
  const follow = (follows) => {
    if (follows !== view.follows) redraw();
    view.follows = follows;
  };
  const tools =
    data &&
    h(
      'div.aside',
      h('span.faint', bytes(data.size)),
      h('button.button', { 'aria-pressed': String(view.follows), onclick: () => follow(!view.follows) }, 'Follow'),
      download(agentId, path, 'Download the whole file'),
    );
  const failure = () => {
    if (error.isRefusal) return refusal(error);
    if (error.status === 404) return empty('file', 'There is no such file', absent);
    return empty('file', 'The file cannot be read', error.message);
  };
  return h(
    'section.card',
    { key },
    h('div.toolbar', head, tools),
    data && error && notice('warn', error.message),
    data ? lines(data, view, follow) : error ? failure() : spinner('Reading'),
  );
}

function lines({ blocks, rest, size }, view, follow) {
  const block = ({ key, text, skipped }) =>
    skipped ? h('span.gap', { key }, `${bytes(skipped)} not shown`) : h('span', { key }, text);
  const onscroll = ({ target }) => follow(target.scrollHeight - target.scrollTop - target.clientHeight < 8);
  const after = (element) => {
    if (view.follows && view.shown !== size) element.scrollTop = element.scrollHeight;
    view.shown = view.follows ? size : undefined;
  };
  return h(
    'pre.output',
    { tabindex: 0, role: 'region', 'aria-label': 'The end of the file', onscroll, after },
    blocks.map(block),
    plain(rest),
    size === 0 && h('span.faint', 'Nothing has been written yet.'),
  );
}

/** The stdout or stderr of a sandbox. `first` is shown unless the URL names the other. */
export function output({ agentId, root }, first) {
  const stream = chosen('stream', STREAMS, first);
  return tail(agentId, `${root}/${stream.id}`, segments('stream', 'Stream', STREAMS, stream), NO_SANDBOX);
}

/** The folder `dir` of a sandbox, or its file `file`, as the URL says. */
export function browser({ agentId, root }) {
  const file = route.query.get('file');
  const parts = (file ?? route.query.get('dir') ?? '').split('/').filter(Boolean);
  const path = [root, ...parts].join('/');
  const to = (kind, own) => href(route.path, { tab: 'files', [kind]: own.join('/') });
  const steps = ['Sandbox', ...parts].map((name, depth) =>
    depth === parts.length ? h('b', name) : [h('a', { href: to('dir', parts.slice(0, depth)) }, name), icon('right')],
  );
  const trail = h('nav.trail', { 'aria-label': 'Path' }, steps);
  if (file) return tail(agentId, path, trail, 'It may have been deleted.');

  const source = watch(url(via(agentId, 'files/browse'), { path }), 3, (entries) => entries.map(readEntry));
  if (source.error?.status === 404) return h('section.card', empty('folder', 'There is no such folder', NO_SANDBOX));
  const open = ({ name, isFolder }) =>
    h(
      'a.entry',
      { href: to(isFolder ? 'dir' : 'file', [...parts, name]) },
      icon(isFolder ? 'folder' : 'file'),
      h('span', name),
    );
  const columns = [
    { title: 'Name', cell: open, sort: ({ name, isFolder }) => `${isFolder ? 0 : 1}${naturalKey(name)}` },
    { title: 'Mode', cell: ({ mode }) => h('code', mode), width: '130px', minor: true },
    { title: 'Owner', cell: ({ uid }) => uid, width: '120px', minor: true },
    {
      title: 'Size',
      cell: (own) => !own.isFolder && bytes(own.size),
      sort: ({ size }) => size,
      numeric: true,
      width: '96px',
    },
    { title: 'Changed', cell: ({ mtime }) => ago(mtime), sort: ({ mtime }) => mtime, numeric: true, width: '116px' },
    {
      title: '',
      cell: (own) => !own.isFolder && download(agentId, `${path}/${own.name}`, `Download ${own.name}`),
      width: '62px',
    },
  ];
  const [key, text] = [({ name }) => name, ({ name }) => name.toLowerCase()];
  const none = empty('folder', 'This folder is empty');
  return [
    parts.length > 0 && trail,
    loaded(source, (rows) => list({ noun: 'file', rows, columns, key, text, order: 'name', none })),
  ];
}

function readEntry(entry) {
  return { ...entry, name: entry.path.split('/').at(-1), isFolder: entry.mode.startsWith('d') };
}
