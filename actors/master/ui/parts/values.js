// Single values: states, times, links and chips.

import { cluster } from '../core/cluster.js';
import { h } from '../core/dom.js';
import { capital, date, relative, shortId } from '../core/format.js';
import { terms, valueOf } from '../core/resources.js';
import { href } from '../core/router.js';

const TONES = new Map(
  Object.entries({
    good: ['running', 'active', 'healthy', 'connected'],
    info: ['finished', 'scheduled'],
    warn: ['staging', 'starting', 'killing', 'pending', 'draining', 'deactivated', 'inactive', 'recovering', 'unknown'],
    quiet: ['killed', 'completed', 'removed', 'drained', 'ended'],
  }).flatMap(([tone, states]) => states.map((state) => [state, tone])),
);

export const NOTHING = h('span.faint.nothing', '–');

export function toneOf(state) {
  return TONES.get(state) ?? 'bad';
}

export function badge(state, tone = toneOf(state)) {
  return h('span.badge', { 'data-tone': tone }, capital(state));
}

/** `3m ago`, with the date as its tooltip. */
export function ago(time) {
  return time ? h('span.time', { title: date(time) }, relative(time)) : NOTHING;
}

export function moment(time) {
  return time ? [date(time), ' ', h('span.faint', relative(time))] : null;
}

export function link(path, text, query) {
  return h('a', { href: href(path, query), title: text }, text);
}

export function agentLink(id) {
  return id ? link(['agents', id], cluster.agents.get(id)?.name ?? shortId(id)) : NOTHING;
}

export function frameworkLink(id) {
  return link(['frameworks', id], cluster.frameworks.get(id)?.name ?? shortId(id));
}

export function taskLink(task) {
  return link(['tasks', task.frameworkId, task.id], task.name);
}

export function executorLink({ agentId, frameworkId, executorId }) {
  return link(['agents', agentId, 'frameworks', frameworkId, 'executors', executorId], executorId);
}

export function roleLink(role) {
  return link(['roles', role], role);
}

/** A name above a smaller line. */
export function twoLines(first, second) {
  return h('div.lines', h('div', first), second && h('small', second));
}

/** Small boxes, each of a name, a value and a remark; the last two may be missing. */
export function chips(entries) {
  const chip = ([name, value, remark]) =>
    h('span.chip', h('span', name), value && h('b', value), remark && h('i', remark));
  return entries.length ? h('span.chips', entries.map(chip)) : null;
}

/** For resources or attributes. */
export function valueChips(list = []) {
  return chips(list.map((own) => [own.name, valueOf(own), terms(own)]));
}

export function labelChips(labels = []) {
  return chips(labels.map(({ key, value }) => [key, value]));
}

/** The image and the mapped ports of a ContainerInfo, as pairs for `facts`. */
export function containerFacts({ docker, mesos } = {}) {
  const image = docker?.image ?? mesos?.image?.docker?.name;
  const mapping = (own) => [String(own.host_port), `→ ${own.container_port}`, own.protocol];
  return [
    ['Image', image && h('code', image)],
    ['Ports', chips((docker?.port_mappings ?? []).map(mapping))],
  ];
}

export function joined(items) {
  return items.map((item, index) => [index > 0 && ', ', item]);
}
