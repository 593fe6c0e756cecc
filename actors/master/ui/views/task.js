// One task: why it ended, its timeline, its output, its sandbox and its statistics.

import { cluster, hasEnded, taskKey } from '../core/cluster.js';
import { h } from '../core/dom.js';
import { capital, clock, date, duration, word } from '../core/format.js';
import { keep } from '../core/frame.js';
import { postForm } from '../core/http.js';
import { action } from '../parts/dialog.js';
import { browser, output, sandboxOf } from '../parts/files.js';
import { card, facts, heading, missing, notice, tabs } from '../parts/layout.js';
import { statistics } from '../parts/statistics.js';
import { usage } from '../parts/usage.js';
import {
  agentLink,
  badge,
  chips,
  containerFacts,
  executorLink,
  frameworkLink,
  labelChips,
  link,
  moment,
  roleLink,
  toneOf,
  valueChips,
} from '../parts/values.js';
import { runTime, stateBadge } from './tasks.js';

const ENDS = new Map([
  ['finished', 'Finished'],
  ['failed', 'Failed'],
  ['killed', 'Was killed'],
  ['error', 'Was refused'],
  ['lost', 'Was lost'],
  ['dropped', 'Was dropped'],
  ['gone', 'Is gone'],
  ['gone by operator', 'Is gone with its agent'],
  ['unreachable', 'Cannot be reached'],
]);

export default function task(frameworkId, id) {
  const own = cluster.tasks.get(taskKey(frameworkId, id));
  if (!own) return missing('task', id, 'It remembers only the latest of those that have ended.');
  const executor = { ...own, executorId: own.executorId ?? id };
  const container = own.statuses.findLast((status) => status.container)?.container;
  const sandbox = sandboxOf(executor, (container?.parent ?? container)?.value);
  // A task that fails while it is watched keeps the stream that is being read.
  const stream = keep(`stream ${own.key}`, () => (own.state === 'failed' ? 'stderr' : 'stdout'));
  const kill = action('Kill', {
    title: `Kill ${own.name}?`,
    text: 'Its framework is told that it was killed, and may launch it again.',
    danger: true,
    act: () => postForm('tasks/kill', { frameworkId, taskId: id }),
  });
  const trail = [link(['tasks'], 'Tasks'), frameworkLink(frameworkId)];
  return [
    heading({ title: own.name, trail, badge: stateBadge(own), actions: !hasEnded(own) && kill }),
    ending(own),
    h(
      'div.split',
      h('div.stack', card(['Timeline'], timeline(own)), card(['Details'], details(own))),
      h(
        'div.stack',
        tabs([
          { id: 'output', label: 'Output', show: () => output(sandbox, stream) },
          { id: 'files', label: 'Sandbox', show: () => browser(sandbox) },
          { id: 'usage', label: 'Usage', show: () => usage(executor, container) },
          { id: 'statistics', label: 'Statistics', show: () => statistics(executor, own.executorId ? id : '') },
        ]),
      ),
    ),
  ];
}

function ending(task) {
  if (!ENDS.has(task.state)) return null;
  const { message, reason } = task.statuses.findLast(({ state }) => state === task.state) ?? {};
  const tone = task.state === 'finished' ? 'good' : toneOf(task.state);
  const after = hasEnded(task) && task.statuses.length > 1 ? ` after ${duration(runTime(task))}` : '';
  return notice(
    tone,
    h('b', ENDS.get(task.state), after, reason && `: ${word(reason)}`),
    message && h('p.message', message),
  );
}

/** The latest result of a general check, which is empty until one has come. */
function checkResult({ type, command, http, tcp }) {
  const results = [
    command?.exit_code !== undefined && `exit code ${command.exit_code}`,
    http?.status_code !== undefined && `status ${http.status_code}`,
    tcp?.succeeded !== undefined && (tcp.succeeded ? 'connected' : 'not connected'),
  ];
  return chips([[type, results.find(Boolean) ?? 'no result']]);
}

function details(task) {
  const latest = (field) => task.statuses.findLast((status) => status[field] !== undefined)?.[field];
  const [healthy, check] = [latest('healthy'), latest('check')];
  const addresses = (latest('networks') ?? []).flatMap(({ name, ip_addresses: own = [] }) =>
    own.filter(({ ip_address }) => ip_address).map(({ ip_address }) => [name ?? 'host', ip_address]),
  );
  return facts([
    ['Id', h('code', task.id)],
    [
      'Framework',
      [frameworkLink(task.frameworkId), task.role && [h('span.faint', ' in the role '), roleLink(task.role)]],
    ],
    ['Agent', agentLink(task.agentId)],
    ['Executor', task.executorId && executorLink(task)],
    ['Health', healthy !== undefined && badge(healthy ? 'healthy' : 'unhealthy')],
    ['Check', check && checkResult(check)],
    ...containerFacts(task.container),
    ['Addresses', chips(addresses)],
    ['User', task.user],
    ['Started', moment(task.started)],
    ['Resources', valueChips(task.resources)],
    ['Labels', labelChips(task.labels)],
  ]);
}

function timeline({ statuses, state }) {
  const steps = statuses.at(-1)?.state === state ? statuses : [...statuses, { state }];
  const step = ({ state, time, message, reason, source, healthy }, index) => {
    const since = time - steps[index - 1]?.time;
    const remarks = [
      reason && word(reason),
      healthy !== undefined && (healthy ? 'healthy' : 'unhealthy'),
      source && `from the ${word(source)}`,
    ];
    return h(
      'li',
      { 'data-tone': toneOf(state) },
      h(
        'div',
        h('b', capital(state)),
        since >= 0 && h('span.faint', `+${duration(since)}`),
        time !== undefined && h('span.time', { title: date(time) }, clock(time)),
      ),
      message && h('p.message', message),
      h('small', capital(remarks.filter(Boolean).join(' · '))),
    );
  };
  return h('ol.timeline', { tabindex: 0 }, steps.map(step));
}
