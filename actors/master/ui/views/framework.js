// One framework.

import { cluster } from '../core/cluster.js';
import { h } from '../core/dom.js';
import { counted, duration, word } from '../core/format.js';
import { call } from '../core/http.js';
import { allTasks, capacity, holdings, tasksOfFramework } from '../core/sums.js';
import { action } from '../parts/dialog.js';
import { explanation } from '../parts/explanation.js';
import { facts, heading, missing, tabs } from '../parts/layout.js';
import { usageTiles } from '../parts/meter.js';
import { badge, chips, joined, labelChips, link, moment, roleLink } from '../parts/values.js';
import { executorList } from './executors.js';
import { taskList } from './tasks.js';

export default function framework(id) {
  const own = cluster.frameworks.get(id);
  if (!own) return missing('framework', id, 'It remembers only the latest of those that have completed.');
  const isLive = own.state !== 'completed';
  const tasks = allTasks().filter(({ frameworkId }) => frameworkId === id);
  const teardown = action('Tear down', {
    title: `Tear down ${own.name}?`,
    text: `This kills ${counted(tasksOfFramework(id).active, 'task')}, and the framework can never subscribe with its id again.`,
    danger: true,
    act: () => call('TEARDOWN', { framework_id: { value: id } }),
  });
  const trail = [link(['frameworks'], 'Frameworks')];
  return [
    heading({ title: own.name, trail, badge: badge(own.state), about: h('code', id), actions: isLive && teardown }),
    isLive && usageTiles(holdings()(id), capacity()),
    tabs([
      { id: 'tasks', label: 'Tasks', count: tasks.length, show: () => taskList(tasks, 'Framework') },
      isLive && { id: 'offers', label: 'Why no offers?', show: () => explanation(id) },
      isLive && { id: 'executors', label: 'Executors', show: () => executorList(id) },
      { id: 'details', label: 'Details', show: () => h('section.card', details(own)) },
    ]),
  ];
}

/** The address is the framework's own, so only a web address becomes a link. */
function webLink(address) {
  return /^https?:\/\//i.test(address)
    ? h('a', { href: address, rel: 'noreferrer', target: '_blank' }, address)
    : address;
}

function details({ info, roles, since, ended, state }) {
  return facts([
    ['Roles', joined(roles.map(roleLink))],
    ['User', info.user],
    ['Principal', info.principal],
    ['Host', info.hostname],
    ['Web UI', webLink(info.webui_url)],
    ['Subscribed', moment(since)],
    ['Completed', state === 'completed' && moment(ended)],
    ['Failover timeout', duration(Math.min(Number(info.failover_timeout ?? 0), Number.MAX_SAFE_INTEGER))],
    ['Checkpoints', info.checkpoint ? 'Yes: its tasks outlive a restart of their agent' : 'No'],
    ['Capabilities', chips((info.capabilities ?? []).map(({ type = 'UNKNOWN' }) => [word(type)]))],
    ['Labels', labelChips(info.labels?.labels)],
  ]);
}
