// What a container uses, as its agent measures it, with charts since the page was opened.

import { h } from '../core/dom.js';
import { bytes, compact, counted, duration, percent } from '../core/format.js';
import { poll } from '../core/frame.js';
import { get, url, via } from '../core/http.js';
import { chart, pointed } from './chart.js';
import { empty, loaded } from './layout.js';
import { bar } from './meter.js';

const SAMPLES = 150;
const SECONDS = 2;

const cpuTime = (sample) => (sample.cpus_user_time_secs ?? 0) + (sample.cpus_system_time_secs ?? 0);
const cpus = (amount) => amount.toFixed(amount < 10 ? 2 : 1);

/** The use of the container with this ContainerID, or without one, of the executor's. */
export function usage({ agentId, frameworkId, executorId }, container) {
  const query = { ...(container && { container_id: container.value }), ...(container?.parent && { show_nested: true }) };
  const path = url(via(agentId, 'containers'), query);
  const isOwn = (entry) => container || (entry.framework_id === frameworkId && entry.executor_id === executorId);
  const source = poll(`${path} ${frameworkId}/${executorId}`, SECONDS, async (signal, old) => {
    const { container_id: id, statistics } = (await get(path, signal)).find(isOwn) ?? {};
    const earlier = old && old.id === id ? old.samples.slice(1 - SAMPLES) : [];
    return { id, samples: statistics ? [...earlier, statistics] : [] };
  });
  return loaded(source, ({ samples }) => {
    if (samples.length === 0)
      return h('section.card', empty('executors', 'Its container is not running', 'Only a running one is measured.'));
    const latest = samples.at(-1);
    return [
      h('div.tiles.wide', processors(samples), memory(samples)),
      h('div.tiles', processes(latest), disk(latest), network(latest)),
    ];
  });
}

function tile(name, aside, figure, ...content) {
  return h(
    'section.card.tile',
    { key: name },
    h('h2', name, aside && h('span.faint', aside)),
    h('p.figure', figure),
    content,
  );
}

/** A chart that reaches to the limit, or to the peak if that is higher. */
function history(points, limit, label) {
  const high = Math.max(limit ?? 0, ...points.map(({ values }) => values[0])) || 1;
  return chart({ key: 'usage', points, kinds: ['used'], high, label });
}

function processors(samples) {
  const latest = samples.at(-1);
  const { cpus_limit: limit, cpus_soft_limit: request, cpus_nr_periods: periods } = latest;
  const points = samples.slice(1).map((sample, index) => {
    const [time, before] = [sample.timestamp, samples[index]];
    return { time, values: [Math.max(0, (cpuTime(sample) - cpuTime(before)) / (time - before.timestamp || 1))] };
  });
  const [given, throttled] = [limit ?? request, latest.cpus_nr_throttled];
  const remark = throttled
    ? `Throttled in ${percent(throttled / periods)} of its periods, for ${duration(latest.cpus_throttled_time_secs ?? 0)}`
    : 'Never throttled';
  return tile(
    'CPUs',
    `${duration(cpuTime(latest))} in all`,
    [points.length ? cpus(pointed('usage', points).values[0]) : '–', given > 0 && h('small', ` of ${compact(given)}`)],
    h('p.remark', { 'data-tone': throttled > 0 && 'warn' }, remark),
    points.length > 0 && history(points, given, compact),
  );
}

function memory(samples) {
  const used = (sample) => sample.mem_total_bytes ?? sample.mem_rss_bytes ?? 0;
  const { mem_limit_bytes: limit, mem_rss_bytes: resident, mem_cache_bytes: cache } = samples.at(-1);
  const points = samples.map((sample) => ({ time: sample.timestamp, values: [used(sample)] }));
  const [now] = pointed('usage', points).values;
  return tile(
    'Memory',
    limit > 0 && percent(now / limit),
    [bytes(now), limit > 0 && h('small', ` of ${bytes(limit)}`)],
    h('p.remark', `${bytes(resident ?? 0)} resident`, cache !== undefined && `, ${bytes(cache)} of cached files`),
    history(points, limit, bytes),
  );
}

function processes({ processes: count, threads }) {
  if (count === undefined) return null;
  return tile('Processes', null, String(count), threads !== undefined && h('p.remark', counted(threads, 'thread')));
}

function disk({ disk_used_bytes: used, disk_limit_bytes: limit }) {
  if (used === undefined) return null;
  const figure = [bytes(used), limit > 0 && h('small', ` of ${bytes(limit)}`)];
  return tile('Disk', limit > 0 && percent(used / limit), figure, limit > 0 && bar(limit, [['used', used]]));
}

function network({ net_rx_bytes: received, net_tx_bytes: sent }) {
  if (received === undefined) return null;
  return tile('Network', null, [bytes(received), h('small', ' received')], h('p.remark', `${bytes(sent ?? 0)} sent`));
}
