// What master and agents have alike: flags, a log and hooks. Without an agent's id, these are the master's.

import { h } from '../core/dom.js';
import { now, number } from '../core/format.js';
import { via, watch } from '../core/http.js';
import { tail } from './files.js';
import { card, empty, loaded } from './layout.js';
import { list, table } from './table.js';
import { ago, badge, chips } from './values.js';

/** For how many seconds a failure marks its hook. */
const RECENT = 300;

const FLAGS = [
  { title: 'Flag', cell: ([name]) => h('code.wrap', `--${name}`), sort: ([name]) => name, width: '45%' },
  { title: 'Value', cell: ([, value]) => h('code.wrap', value) },
];

const FAILURES = [
  { title: 'Latest failures', cell: ({ cause }) => h('div.wrap', cause) },
  { title: 'Point', cell: ({ point }) => h('code', point), width: '230px' },
  { title: 'When', cell: ({ time }) => ago(time), numeric: true, width: '100px' },
];

export function flags(agentId) {
  const [key, text] = [([name]) => name, (flag) => `--${flag.join(' ')}`.toLowerCase()];
  return loaded(watch(via(agentId, 'flags'), 60), (page) =>
    list({ noun: 'flag', rows: Object.entries(page.flags), columns: FLAGS, key, text, order: 'flag' }),
  );
}

export function log(agentId) {
  const absent = ['The log is served only by a daemon that has ', h('code', '--log_dir'), '.'];
  return tail(agentId, agentId ? '/slave/log' : '/master/log', h('h2', 'Log'), absent);
}

export function hooks(agentId) {
  const none = empty(
    'hooks',
    `${agentId ? 'This agent' : 'The master'} has no hooks`,
    'A hook can change a task, veto it, or just learn of it. Try ',
    h('code', '--hooks=stamp,audit'),
    '.',
  );
  return loaded(watch(via(agentId, 'hooks'), 2), (page) =>
    page.hooks.length ? page.hooks.map(hook) : h('section.card', none),
  );
}

function hook(own) {
  const latency = (milliseconds) => `${number(Number(milliseconds.toPrecision(3)))} ms`;
  const figure = (name, value, tone) => h('div', { 'data-tone': tone }, h('dt', name), h('dd', value));
  const about = [
    own.kind,
    `times out after ${own.timeout}`,
    `failures ${own.on_failure === 'ignore' ? 'are ignored' : 'reject'}`,
  ];
  const state = badge(now() - own.latest_failures[0]?.time < RECENT ? 'failed recently' : 'healthy');
  return card(
    [[own.name, state], h('span.faint', about.join(' · '))],
    h('div.body', chips([...(own.target ? [['runs', own.target]] : []), ...own.points.map((point) => ['at', point])])),
    h(
      'dl.figures',
      figure('Calls', number(own.calls)),
      figure('Vetoes', number(own.rejections)),
      figure('Failures', number(own.failures), own.failures > 0 && 'bad'),
      figure('Restarts', number(own.restarts)),
      figure('In flight', number(own.in_flight)),
      figure('Queued', number(own.queued)),
      figure('Median', latency(own.latency_ms.p50)),
      figure('99th percentile', latency(own.latency_ms.p99)),
    ),
    own.latest_failures.length > 0 && table(FAILURES, own.latest_failures),
  );
}
