// The cluster at a glance: what needs attention, resources over time, and recent failures.

import { h } from '../core/dom.js';
import { counted, duration, now, number, percent } from '../core/format.js';
import { poll } from '../core/frame.js';
import { get, url, watch } from '../core/http.js';
import { STANDARD, amount, dominant } from '../core/resources.js';
import { chosen, href } from '../core/router.js';
import { sortedSlice } from '../core/select.js';
import { allAgents, allFrameworks, allTasks, capacity, taskCount, tasksOfFramework } from '../core/sums.js';
import { chart, pointed, thinned } from '../parts/chart.js';
import { icon } from '../parts/icons.js';
import { card, empty, heading, loaded, segments } from '../parts/layout.js';
import { bar, legend, meter, resourceTile } from '../parts/meter.js';
import { agentLink, ago, badge, frameworkLink, link, taskLink, twoLines } from '../parts/values.js';
import { masterFacts } from './master.js';
import { cause } from './tasks.js';

const RANGES = [
  { id: '5m', span: 300 },
  { id: '1h', span: 3600 },
  { id: '6h', span: 21_600 },
].map((own) => ({ ...own, label: own.id }));
const ROWS = 6;

export default function overview() {
  const range = chosen('range', RANGES, '1h');
  const { cluster, address, elected } = masterFacts();
  const about = address && `Led by ${address}${elected ? ` for ${duration(Math.max(1, now() - elected))}` : ''}`;
  return [
    heading({ title: cluster ?? 'Overview', about, actions: segments('range', 'Time range', RANGES, range) }),
    counts(),
    allAgents().length ? loaded(history(), (samples) => usage(samples, range.span)) : h('section.card', noAgents()),
    h('div.columns', failures(), busiest()),
  ];
}

export function noAgents() {
  const master = location.protocol === 'https:' ? location.origin : location.host;
  return empty(
    'agents',
    'No agent has registered',
    'Start one with ',
    h('code', `mesolith agent --master=${master} --work_dir=DIR`),
  );
}

function counts() {
  const { data: metrics = {}, error } = watch('metrics/snapshot', 5);
  const inState = (all, ...states) => all.filter(({ state }) => states.includes(state)).length;
  const tile = (path, query, label, count, calm, worries) => {
    const present = worries.filter(([count]) => count > 0).map(([count, what]) => `${number(count)} ${what}`);
    return h(
      'a.card.tile',
      { href: href([path], query) },
      h('h2', label, icon(query?.show === 'failed' ? 'warning' : path)),
      h('p.figure', number(count)),
      h('p.remark', { 'data-tone': present.length > 0 && 'warn' }, present.join(', ') || calm),
    );
  };
  const [agents, frameworks, recent] = [allAgents(), allFrameworks(), now() - 3600];
  // Only the metrics tell of unreachable agents.
  const connected = error ? 'Unreachable ones are not counted' : 'All are connected';
  const lately = allTasks().reduce((count, task) => count + (task.group === 'failed' && task.updated > recent), 0);
  return h(
    'div.tiles.counts',
    tile(
      'agents',
      undefined,
      'Active agents',
      inState(agents, 'active'),
      agents.length ? connected : 'None yet',
      [
        [inState(agents, 'disconnected', 'recovering'), 'disconnected'],
        [metrics['master/slaves_unreachable'], 'unreachable'],
        [inState(agents, 'draining', 'drained', 'deactivated'), 'out of service'],
      ],
    ),
    tile(
      'frameworks',
      undefined,
      'Frameworks',
      inState(frameworks, 'active'),
      `${number(inState(frameworks, 'completed'))} completed`,
      [[inState(frameworks, 'disconnected', 'recovering'), 'disconnected']],
    ),
    tile(
      'tasks',
      { show: 'active' },
      'Active tasks',
      taskCount('active'),
      `${number(taskCount('finished'))} finished`,
      [[taskCount('unreachable'), 'unreachable']],
    ),
    tile('tasks', { show: 'failed' }, 'Failed tasks', taskCount('failed'), 'None in the last hour', [
      [lately, 'in the last hour'],
    ]),
  );
}

/** The master's samples from before the page was opened, and one more for each poll. */
function history() {
  return poll('usage', 2, async (signal, old = []) => {
    const { samples } = await get(url('ui/usage.json', { since: old.at(-1)?.time ?? 0 }), signal);
    const oldest = samples.at(-1).time - RANGES.at(-1).span;
    return [...old.filter(({ time }) => time >= oldest && time < samples[0].time), ...samples];
  });
}

function usage(all, span) {
  const samples = thinned(all.filter(({ time }) => time >= all.at(-1).time - span));
  const tile = (name) => {
    const points = samples.map(({ time, total, used, offered }) => {
      const [whole, inUse, onOffer] = [total, used, offered].map((own) => own[name] ?? 0);
      return { time, whole, values: [inUse, onOffer, Math.max(0, whole - inUse - onOffer)] };
    });
    const [high, label] = [Math.max(...points.map(({ whole }) => whole)), (value) => amount(name, value)];
    const {
      whole,
      values: [used, offered, free],
    } = pointed('usage', points);
    return (
      high > 0 &&
      resourceTile(
        name,
        used,
        whole,
        chart({ key: 'usage', points, kinds: ['used', 'offered', 'free'], high, label }),
        legend([
          ['used', 'Used'],
          ['offered', 'Offered', label(offered)],
          ['free', 'Free', label(free)],
        ]),
      )
    );
  };
  const tiles = STANDARD.map(tile).filter(Boolean);
  return h('div.tiles.wide', { 'data-count': tiles.length }, tiles);
}

function failures() {
  const latest = sortedSlice(
    allTasks().filter(({ group }) => group === 'failed'),
    ({ updated }) => updated,
    true,
    0,
    ROWS,
  );
  const row = (task) =>
    h(
      'li',
      { key: task.key },
      twoLines([taskLink(task), h('span.faint', ' on ', agentLink(task.agentId))], cause(task)),
      badge(task.state),
      ago(task.updated),
    );
  return card(
    ['Recent failures', latest.length > 0 && link(['tasks'], 'See all', { show: 'failed' })],
    latest.length
      ? h('ul.rows', latest.map(row))
      : empty('check', 'No task has failed', 'Tasks that fail or get lost appear here, with the cause.'),
  );
}

function busiest() {
  const share = ({ id }) => {
    const { cpus, mem } = tasksOfFramework(id);
    return dominant({ cpus, mem }, capacity()).share;
  };
  const top = sortedSlice(
    allFrameworks().filter(({ state }) => state !== 'completed'),
    share,
    true,
    0,
    ROWS,
  );
  const row = (own) =>
    h(
      'li',
      { key: own.id },
      meter(
        frameworkLink(own.id),
        `${counted(tasksOfFramework(own.id).active, 'task')} · ${percent(share(own))}`,
        bar(1, [['used', share(own)]]),
        "Its tasks' share of the cluster's CPUs or memory, whichever is larger",
      ),
    );
  return card(
    ['Busiest frameworks', top.length > 0 && link(['frameworks'], 'See all')],
    top.length
      ? h('ul.rows', top.map(row))
      : empty('frameworks', 'No framework is subscribed', 'Try ', h('code', 'mesolith run -- echo hello')),
  );
}
