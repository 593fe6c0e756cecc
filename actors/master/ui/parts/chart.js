// Charts of values over time. A point is `{time, values}`, and its values are stacked in the order of the kinds.

import { h } from '../core/dom.js';
import { clock } from '../core/format.js';
import { keep, redraw } from '../core/frame.js';

const MOST_POINTS = 300;

/** The point beneath the pointer in the chart that `key` names, or else the latest. */
export function pointed(key, points) {
  const { at } = keep(`pointer ${key}`, () => ({}));
  if (at === undefined) return points.at(-1);
  const time = points[0].time + at * (points.at(-1).time - points[0].time);
  return points.reduce((best, own) => (Math.abs(own.time - time) < Math.abs(best.time - time) ? own : best));
}

/** Leaves one point in each slice of time. The slices do not move, so the shape holds still as points are added. */
export function thinned(points) {
  const slice = 2 ** Math.ceil(Math.log2((points.at(-1).time - points[0].time) / MOST_POINTS || 1));
  const isLast = (point, index) => Math.floor(point.time / slice) !== Math.floor(points[index + 1]?.time / slice);
  return points.filter(isLast);
}

function areas(points, kinds, low, high) {
  const [first, span] = [points[0].time, points.at(-1).time - points[0].time];
  const y = (value) => (100 - ((value - low) / (high - low || 1)) * 100).toFixed(2);
  const edge = (layer) => {
    const top = ({ values }) => y(values.slice(0, layer + 1).reduce((sum, value) => sum + value));
    if (span === 0) return [`0,${top(points[0])}`, `100,${top(points[0])}`];
    return points.map((point) => `${(((point.time - first) / span) * 100).toFixed(2)},${top(point)}`);
  };
  const edges = kinds.map((_, layer) => edge(layer));
  const floor = (layer) => (layer ? edges[layer - 1].toReversed() : ['100,100', '0,100']);
  const layers = kinds.map((kind, layer) => [
    h('path.area', { 'data-kind': kind, d: `M${[...edges[layer], ...floor(layer)].join('L')}z` }),
    h('path.line', { 'data-kind': kind, d: `M${edges[layer].join('L')}` }),
  ]);
  return h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' }, layers.reverse());
}

/** A chart from `low` to `high`, with axes. `label` words a value. Charts of one `key` share their pointer. */
export function chart({ key, points, kinds, low = 0, high, label }) {
  const pointer = keep(`pointer ${key}`, () => ({}));
  const point = (at) => {
    pointer.at = at;
    redraw();
  };
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    point(Math.max(0, Math.min((clientX - left) / width, 1)));
  };
  const [first, last, { time }] = [points[0].time, points.at(-1).time, pointed(key, points)];
  const cursor = h(
    'div.cursor',
    { style: { left: `${((time - first) / (last - first || 1)) * 100}%` } },
    h('span', clock(time)),
  );
  return h(
    'div.chart',
    h(
      'div.scale',
      [high, low / 2 + high / 2, low].map((value) => h('span', label(value))),
    ),
    h(
      'div.plot',
      { onpointermove, onpointerleave: () => point(undefined) },
      areas(points, kinds, low, high),
      pointer.at !== undefined && cursor,
    ),
    h('div.times', h('span', clock(first)), h('span', clock(last))),
  );
}

/** Round bounds with some room around the values of a single series. */
export function bounds(points) {
  const values = points.map(({ values }) => values[0]);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const step = 10 ** Math.floor(Math.log10(most - least || Math.abs(most) || 1));
  const [low, high] = [Math.ceil(least / step - 1) * step, Math.floor(most / step + 1) * step];
  return { low: least >= 0 ? Math.max(low, 0) : low, high };
}

export function sparkline(points) {
  const { low, high } = bounds(points);
  return h('span.sparkline', areas(points, ['used'], low, high));
}
