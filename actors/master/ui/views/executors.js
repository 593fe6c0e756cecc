// The custom executors that run.

import { cluster, derived } from '../core/cluster.js';
import { naturalKey, number } from '../core/format.js';
import { watchCall } from '../core/http.js';
import { amount, amounts, title } from '../core/resources.js';
import { allTasks } from '../core/sums.js';
import { empty, heading, loaded } from '../parts/layout.js';
import { list } from '../parts/table.js';
import { agentLink, executorLink, frameworkLink, twoLines } from '../parts/values.js';

export const executorKey = ({ agentId, frameworkId, executorId }) => `${agentId}/${frameworkId}/${executorId}`;

const taskCounts = derived(() => {
  const counts = new Map();
  for (const key of allTasks()
    .filter((task) => task.executorId && task.group === 'active')
    .map(executorKey)) {
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
});

const tasks = (own) => taskCounts().get(executorKey(own)) ?? 0;
const frameworkName = (own) => cluster.frameworks.get(own.frameworkId)?.name ?? '';
const agentName = (own) => cluster.agents.get(own.agentId)?.name ?? '';

function resource(name) {
  const sort = ({ info }) => amounts(info.resources)[name] ?? 0;
  return {
    title: title(name),
    cell: (own) => amount(name, sort(own)),
    sort,
    numeric: true,
    width: '98px',
    minor: true,
  };
}

const COLUMNS = [
  {
    title: 'Executor',
    cell: (own) => twoLines(executorLink(own), own.info.name),
    sort: (own) => (own.order ??= naturalKey(own.executorId)),
  },
  { title: 'Framework', cell: (own) => frameworkLink(own.frameworkId), sort: frameworkName, width: '20%' },
  { title: 'Agent', cell: (own) => agentLink(own.agentId), sort: agentName, width: '25%' },
  resource('cpus'),
  resource('mem'),
  { title: 'Tasks', cell: (own) => number(tasks(own)), sort: tasks, numeric: true, width: '84px' },
];

/** The executors that the master knows, of which no event tells. */
export function runningExecutors() {
  const read = ({ executor_info: info, agent_id }) => ({
    agentId: agent_id.value,
    frameworkId: info.framework_id?.value,
    executorId: info.executor_id.value,
    info,
  });
  return watchCall('GET_EXECUTORS', 3, ({ executors = [] }) => executors.map(read));
}

/** Those of one framework, or all. */
export function executorList(frameworkId) {
  const none = empty(
    'executors',
    'No custom executor is running',
    'A command task needs none. What it exports is on its own page, under Statistics.',
  );
  const text = (own) => [own.executorId, own.info.name, frameworkName(own), agentName(own)].join(' ').toLowerCase();
  return loaded(runningExecutors(), (all) => {
    const rows = frameworkId ? all.filter((own) => own.frameworkId === frameworkId) : all;
    return list({ noun: 'executor', rows, columns: COLUMNS, key: executorKey, text, order: 'executor', none });
  });
}

export default function executors() {
  return [
    heading({ title: 'Executors', about: 'Programs of frameworks that run tasks on agents, and export statistics.' }),
    executorList(),
  ];
}
