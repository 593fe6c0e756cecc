// Bars for how much of something is taken.

import { h } from '../core/dom.js';
import { percent } from '../core/format.js';
import { STANDARD, amount, title } from '../core/resources.js';

/** `parts` and `marks` are pairs of a kind, which gives the colour, and a value of which `whole` fills the bar. */
export function bar(whole, parts, marks = []) {
  const length = (value) => `${whole > 0 ? Math.min(100, ((value ?? 0) / whole) * 100) : 0}%`;
  return h(
    'div.bar',
    { 'aria-hidden': 'true' },
    h(
      'div',
      parts.map(([kind, value]) => h('span', { 'data-kind': kind, style: { width: length(value) } })),
    ),
    marks.map(([kind, value]) => value != null && h('i', { 'data-kind': kind, style: { left: length(value) } })),
  );
}

/** A bar beneath a line of text, for a cell of a table. */
export function meter(left, right, gauge, tooltip) {
  return h('div.meter', { title: tooltip }, h('div.reading', h('span', left), h('span.faint', right)), gauge);
}

/** How much of one resource is used and offered. */
export function usageMeter(name, { used, offered }, total) {
  const gauge = bar(total[name], [
    ['used', used[name]],
    ['offered', offered[name]],
  ]);
  const tooltip = `${amount(name, used[name])} used, ${amount(name, offered[name])} offered`;
  return meter(amount(name, used[name]), `of ${amount(name, total[name])}`, gauge, tooltip);
}

export function legend(entries) {
  const entry = ([kind, label, value]) =>
    h('span', h('i', { 'data-kind': kind }), label, value != null && h('b', value));
  return h('div.legend', entries.filter(Boolean).map(entry));
}

/** A tile for one resource: a large figure, and what is given beneath it. */
export function resourceTile(name, used, total, ...content) {
  return h(
    'section.card.tile',
    { key: name },
    h('h2', title(name), h('span.faint', percent(total ? used / total : 0))),
    h('p.figure', amount(name, used), h('small', ` of ${amount(name, total)}`)),
    content,
  );
}

/** The names in `total` that have an amount, the usual ones first. */
export function resourceNames(total) {
  return [...new Set([...STANDARD, ...Object.keys(total)])].filter((name) => total[name] > 0);
}

/** A row of tiles for what an agent or a framework holds of `total`. */
export function usageTiles({ used, offered }, total) {
  const tile = (name) =>
    resourceTile(
      name,
      used[name] ?? 0,
      total[name],
      bar(total[name], [
        ['used', used[name]],
        ['offered', offered[name]],
      ]),
      legend([
        ['used', 'Used'],
        ['offered', 'Offered', amount(name, offered[name])],
      ]),
    );
  return h('div.tiles', resourceNames(total).map(tile));
}
