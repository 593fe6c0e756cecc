// Tables. A column is `{title, cell(row)}`, and may have `sort(row)` for a key to sort by, `numeric` to align right and
// sort downward first, `width`, and `minor` to be left out where there is little room.

import { h } from '../core/dom.js';
import { capital, counted, number } from '../core/format.js';
import { keep } from '../core/frame.js';
import { chosen, href, hrefWith, route, setQuery } from '../core/router.js';
import { sortedSlice } from '../core/select.js';
import { icon } from './icons.js';
import { empty, segments } from './layout.js';

const PAGE = 50;
/** For how many milliseconds after the pointer has moved over them the rows stay in place, so that a click hits. */
const HOLD = 1500;

const idOf = (column) => column.title.toLowerCase();
const traits = (column) => ({
  key: column.title,
  'data-title': column.title,
  'data-minor': column.minor,
  'data-numeric': column.numeric,
});

export function table(columns, rows, key = () => '', head = (column) => [{}, column.title]) {
  const th = (column) => {
    const [props, content] = head(column);
    return h('th', { scope: 'col', style: { width: column.width ?? 'auto' }, ...traits(column), ...props }, content);
  };
  const tr = (row) =>
    h(
      'tr',
      { key: key(row) },
      columns.map((column) => h('td', traits(column), column.cell(row))),
    );
  return h('div.table', h('table', h('thead', h('tr', columns.map(th))), h('tbody', rows.map(tr))));
}

/**
 * A table that the URL searches (`q`), filters (`show`), sorts (`sort`) and turns the pages of (`page`).
 * `text(row)` is searched, and is in lower case. `groups` are the values of `group(row)` that can be chosen.
 * `order` is the `sort` that applies without one, and `none` stands for an empty list.
 */
export function list({ noun, rows, columns, key, text, group, groups = [], order, none }) {
  if (rows.length === 0) return h('section.card', none);
  const search = route.query.get('q') ?? '';
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = words.length ? rows.filter((row) => words.every((word) => text(row).includes(word))) : rows;
  const choices = filters(found, group, groups);
  const show = chosen('show', choices).id;
  const shown = show ? found.filter((row) => group(row) === show) : found;
  const clear = h('a', { href: href(route.path, { tab: route.query.get('tab') }) }, 'Clear the search and filters');
  return h(
    'section.card.list',
    h('div.toolbar', searchBox(noun, search), choices.length > 1 && segments('show', 'Filter', choices)),
    shown.length
      ? page(noun, shown, columns.filter(Boolean), key, order)
      : empty('search', `No ${noun} matches`, clear),
  );
}

function filters(rows, group, groups) {
  const counts = new Map(groups.map((id) => [id, 0]));
  if (group) for (const row of rows) counts.set(group(row), counts.get(group(row)) + 1);
  const present = groups.filter((id) => counts.get(id) > 0 || id === route.query.get('show'));
  const choice = (id) => ({ id, label: capital(id), count: counts.get(id) });
  return [{ id: '', label: 'All', count: rows.length }, ...present.map(choice)];
}

function searchBox(noun, value) {
  const label = `Search ${noun}s`;
  const oninput = ({ target }) => setQuery({ q: target.value, page: '' });
  const input = h('input', {
    type: 'search',
    placeholder: label,
    'aria-label': label,
    spellcheck: 'false',
    value,
    oninput,
  });
  return h('label.search', icon('search'), input, h('kbd', { 'aria-hidden': 'true' }, '/'));
}

function page(noun, rows, columns, key, usual) {
  const named = (order) => columns.find((column) => column.sort && idOf(column) === order?.replace(/^-/, ''));
  const order = named(route.query.get('sort')) ? route.query.get('sort') : usual;
  const [sorted, descending] = [named(order), order.startsWith('-')];
  const last = Math.ceil(rows.length / PAGE);
  const current = Math.max(1, Math.min(Number.parseInt(route.query.get('page'), 10) || 1, last));
  const [from, to] = [(current - 1) * PAGE, Math.min(current * PAGE, rows.length)];
  const head = (column) => {
    if (!column.sort) return [{}, column.title];
    const next = `${(column === sorted ? !descending : column.numeric) ? '-' : ''}${idOf(column)}`;
    const state = { 'aria-sort': column === sorted && (descending ? 'descending' : 'ascending') };
    return [state, h('a', { href: hrefWith({ sort: next, page: '' }) }, column.title, icon('down'))];
  };
  const turn = (page, rel, symbol, title) =>
    h('a.button.square', { href: page >= 1 && page <= last && hrefWith({ page }), rel, title }, icon(symbol));
  const held = keep(`rows ${location.hash}`, () => ({ until: 0 }));
  if (performance.now() >= held.until) held.rows = sortedSlice(rows, sorted.sort, descending, from, to);
  return [
    h('div', { onpointermove: () => (held.until = performance.now() + HOLD) }, table(columns, held.rows, key, head)),
    h(
      'footer.pager',
      h('span', last > 1 && `${number(from + 1)}–${number(to)} of `, counted(rows.length, noun)),
      last > 1 &&
        h(
          'nav',
          { 'aria-label': 'Pages' },
          turn(current - 1, 'prev', 'left', 'Previous page'),
          turn(current + 1, 'next', 'right', 'Next page'),
        ),
    ),
  ];
}
