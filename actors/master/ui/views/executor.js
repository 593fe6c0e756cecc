// One executor: its statistics, tasks, output and sandbox. A command task counts as an executor with the task's id.

import { h } from '../core/dom.js';
import { allTasks } from '../core/sums.js';
import { browser, output, sandboxOf } from '../parts/files.js';
import { facts, heading, tabs } from '../parts/layout.js';
import { statistics } from '../parts/statistics.js';
import { usage } from '../parts/usage.js';
import { agentLink, badge, containerFacts, frameworkLink, labelChips, link, valueChips } from '../parts/values.js';
import { executorKey, runningExecutors } from './executors.js';
import { taskList } from './tasks.js';

/** `first` is the tab that opens unless the URL names another. */
export default function executor(agentId, frameworkId, executorId, first) {
  const ids = { agentId, frameworkId, executorId };
  const { data: running } = runningExecutors();
  const info = running?.find((own) => executorKey(own) === executorKey(ids))?.info;
  const tasks = allTasks().filter(
    (own) => own.agentId === agentId && own.frameworkId === frameworkId && (own.executorId ?? own.id) === executorId,
  );
  const isRunning = info || tasks.some(({ group }) => group === 'active');
  const all = [
    { id: 'statistics', label: 'Statistics', show: () => statistics(ids) },
    { id: 'usage', label: 'Usage', show: () => usage(ids) },
    { id: 'tasks', label: 'Tasks', count: tasks.length, show: () => taskList(tasks, 'Agent') },
    { id: 'output', label: 'Output', show: () => output(sandboxOf(ids)) },
    { id: 'files', label: 'Sandbox', show: () => browser(sandboxOf(ids)) },
    info && { id: 'details', label: 'Details', show: () => h('section.card', details(info)) },
  ];
  return [
    heading({
      title: executorId,
      trail: [link(['executors'], 'Executors')],
      badge: running && (isRunning ? badge('running') : badge('not running', 'quiet')),
      about: ['An executor of ', frameworkLink(frameworkId), ' on ', agentLink(agentId)],
    }),
    tabs(all, first),
  ];
}

function details({ name, command, container, resources, labels }) {
  const line = command && [command.value, ...(command.arguments ?? []).slice(1)].join(' ');
  return facts([
    ['Name', name],
    ['Command', line && h('code', line)],
    ...containerFacts(container),
    ['Resources', valueChips(resources)],
    ['Labels', labelChips(labels?.labels)],
  ]);
}
