// All tasks, and the list of tasks that other views show.

import { cluster, hasEnded } from '../core/cluster.js';
import { h } from '../core/dom.js';
import { capital, duration, naturalKey, now, word } from '../core/format.js';
import { amount, title } from '../core/resources.js';
import { allTasks } from '../core/sums.js';
import { empty, heading } from '../parts/layout.js';
import { list } from '../parts/table.js';
import { NOTHING, agentLink, ago, badge, frameworkLink, taskLink, twoLines } from '../parts/values.js';

const GROUPS = ['active', 'finished', 'failed', 'killed', 'unreachable'];

/** Why a task is in its state, as far as its last status says. */
export function cause({ statuses }) {
  const { message, reason } = statuses.at(-1) ?? {};
  return message || (reason && capital(word(reason)));
}

/** For how long a task has run, or did. */
export function runTime(task, time = now()) {
  return task.started ? Math.max(0, (hasEnded(task) ? task.updated : time) - task.started) : 0;
}

export function stateBadge({ state, statuses }) {
  return badge(state === 'running' && statuses.at(-1)?.healthy === false ? 'unhealthy' : state);
}

function text(task) {
  return (task.text ??= [
    task.name,
    task.id,
    task.state,
    task.role,
    cause(task),
    cluster.frameworks.get(task.frameworkId)?.name,
    cluster.agents.get(task.agentId)?.name,
    task.labels?.map(({ key, value = '' }) => `${key}=${value}`).join(' '),
  ]
    .join(' ')
    .toLowerCase());
}

function columns(time) {
  const name = (task) =>
    twoLines(taskLink(task), task.group === 'failed' ? cause(task) : task.id !== task.name && task.id);
  const resource = (name) => ({
    title: title(name),
    cell: (task) => amount(name, task[name]),
    sort: (task) => task[name],
    numeric: true,
    width: '94px',
    minor: true,
  });
  const ran = (task) => (task.started ? duration(hasEnded(task) ? runTime(task) : Math.floor(runTime(task))) : NOTHING);
  const orderIn = (records, id) => records.get(id)?.order ?? id;
  return [
    { title: 'Task', cell: name, sort: (task) => (task.order ??= naturalKey(task.name)) },
    { title: 'State', cell: stateBadge, sort: ({ state }) => state, width: '128px' },
    {
      title: 'Framework',
      cell: (task) => frameworkLink(task.frameworkId),
      sort: (task) => orderIn(cluster.frameworks, task.frameworkId),
      width: '13%',
    },
    {
      title: 'Agent',
      cell: (task) => agentLink(task.agentId),
      sort: (task) => orderIn(cluster.agents, task.agentId),
      width: '16%',
    },
    resource('cpus'),
    resource('mem'),
    { title: 'Ran', cell: ran, sort: (task) => runTime(task, time), numeric: true, width: '92px', minor: true },
    {
      title: 'Updated',
      cell: ({ updated }) => ago(updated),
      sort: ({ updated }) => updated,
      numeric: true,
      width: '108px',
    },
  ];
}

/** `implied` is the title of a column that would be the same in every row. */
export function taskList(rows, implied) {
  const none = implied
    ? empty('tasks', 'No tasks', 'They appear here as soon as they are launched.')
    : empty('tasks', 'No task has been launched', 'Launch one with ', h('code', 'mesolith run -- echo hello'));
  return list({
    noun: 'task',
    rows,
    columns: columns(now()).filter(({ title }) => title !== implied),
    key: ({ key }) => key,
    text,
    none,
    order: '-updated',
    group: ({ group }) => group,
    groups: GROUPS,
  });
}

export default function tasks() {
  return [heading({ title: 'Tasks', about: 'What runs now, and the latest of what has ended.' }), taskList(allTasks())];
}
