// What an executor exports: a tree of its values, and charts of the numbers since the page was opened.

import { h } from '../core/dom.js';
import { compact, counted, now, number } from '../core/format.js';
import { keep, poll, redraw } from '../core/frame.js';
import { get, url, via } from '../core/http.js';
import { chosen, route, setQuery } from '../core/router.js';
import { bounds, chart, pointed, sparkline } from './chart.js';
import { icon } from './icons.js';
import { card, empty, loaded, menu } from './layout.js';
import { ago, badge } from './values.js';

const POINTS = 300;
const SERIES = 500;
const FIRST_CHARTS = 3;
/** How many members of an object or array are shown at a time, and about how many rows start out open. */
const MEMBERS = 100;
const OPEN_ROWS = 200;

const isBranch = (value) => value !== null && typeof value === 'object';
const join = (path, name) => (path === undefined ? name : `${path}.${name}`);

/** Counts in full, and other numbers to six digits. */
function figure(value) {
  const size = Math.abs(value);
  return size >= 1000 && size < 1e15 ? number(value) : String(Number(value.toPrecision(6)));
}

function* numbers(value, path) {
  if (Number.isFinite(value)) yield [path, value];
  else if (isBranch(value)) for (const [name, own] of Object.entries(value)) yield* numbers(own, join(path, name));
}

/** Adds a point to the series of each number, and drops the series of numbers that are gone. */
function extend(series, stats) {
  const [next, time] = [new Map(), now()];
  for (const [path, value] of numbers(stats)) {
    if (next.size === SERIES) break;
    next.set(path, [...(series?.get(path) ?? []).slice(1 - POINTS), { time, values: [value] }]);
  }
  return next;
}

/** The statistics of one task of an executor, or without `taskId`, of the executor and a menu of its tasks. */
export function statistics({ agentId, frameworkId, executorId }, taskId) {
  const path = url(via(agentId, 'executors/exported.json'), { framework_id: frameworkId, executor_id: executorId });
  const subject = taskId ?? route.query.get('of') ?? '';
  const source = poll(`${path} ${subject}`, 1, async (signal, old) => {
    const [entry] = await get(path, signal);
    const tasks = new Map(Object.entries(entry?.tasks ?? {}));
    const own = subject ? tasks.get(subject) : entry;
    const series = own?.terminated && old?.own?.terminated ? old.series : extend(old?.series, own?.stats);
    return { own, series, tasks: [...tasks.keys()] };
  });
  return loaded(source, ({ own, series, tasks }) => {
    const subjects = [{ id: '', label: 'The executor' }, ...tasks.map((id) => ({ id, label: `Task ${id}` }))];
    const choice = !taskId && tasks.length > 0 && h('div.actions', menu('of', 'Whose statistics', subjects));
    if (!own || Object.keys(own.stats).length === 0)
      return [choice, nothing(choice && chosen('of', subjects).id === '')];
    const state = [own.terminated && badge('ended'), h('span.faint', 'Exported ', ago(own.timestamp))];
    return [choice, charts(series), card(['Exported values', state], tree(own.stats, series))];
  });
}

function nothing(tasksHave) {
  const how = [
    'A task exports any JSON object with ',
    h('code', `mesolith export '{"rows": 42}'`),
    ', and it appears here.',
  ];
  return h(
    'section.card',
    empty('executors', 'Nothing has been exported', tasksHave ? 'Its tasks have: choose one above.' : how),
  );
}

/** The keys of the numbers that have a large chart. The URL has them as a JSON array. */
function charted(series) {
  try {
    return JSON.parse(route.query.get('charts')).filter((path) => series.has(path));
  } catch {
    return [...series.keys()].slice(0, FIRST_CHARTS);
  }
}

function charts(series) {
  const tile = (path) => {
    const points = series.get(path);
    return h(
      'section.card.tile',
      { key: path },
      h('h2', h('span', { title: path }, path)),
      h('p.figure', figure(pointed('statistics', points).values[0])),
      chart({ key: 'statistics', points, kinds: ['used'], ...bounds(points), label: compact }),
    );
  };
  return h('div.tiles.wide', charted(series).map(tile));
}

function tree(stats, series) {
  const shown = keep('tree', () => new Map());
  const pinned = charted(series);
  const show = (path, count) => () => {
    shown.set(path, count);
    redraw();
  };
  let budget = OPEN_ROWS;
  const members = (entries, path, count) => {
    budget -= Math.min(count, entries.length);
    const more = h(
      'li',
      h('button.more', { onclick: show(path, count + MEMBERS) }, `Show more of ${number(entries.length)}`),
    );
    const row = ([name, value]) =>
      h('li', { key: name }, (isBranch(value) ? branch : leaf)(name, value, join(path, name)));
    return h('ul', entries.slice(0, count).map(row), entries.length > count && more);
  };
  const branch = (name, value, path) => {
    const entries = Object.entries(value);
    const count = shown.get(path) ?? (entries.length <= Math.min(budget, 20) ? MEMBERS : 0);
    const size = counted(entries.length, Array.isArray(value) ? 'item' : 'key');
    const props = { 'aria-expanded': String(count > 0), onclick: show(path, count ? 0 : MEMBERS) };
    return [
      h('button.node', props, icon('right'), h('span.name', name), h('span.faint', size)),
      count > 0 && members(entries, path, count),
    ];
  };
  const leaf = (name, value, path) => {
    const isNumber = typeof value === 'number';
    const content = [
      h('span.name', name),
      h(
        'span.value',
        { 'data-type': typeof value, title: isNumber && value },
        isNumber ? figure(value) : JSON.stringify(value),
      ),
    ];
    if (!isNumber || !series.has(path)) return h('div.node', content);
    const toggled = pinned.includes(path) ? pinned.filter((own) => own !== path) : [...pinned, path];
    const onclick = () => setQuery({ charts: JSON.stringify(toggled) });
    const props = { 'aria-pressed': String(pinned.includes(path)), title: 'Show or hide its chart', onclick };
    return h('button.node', props, content, sparkline(series.get(path).slice(-60)));
  };
  return h('div.tree', members(Object.entries(stats), undefined, shown.get(undefined) ?? MEMBERS));
}
