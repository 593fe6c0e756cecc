// What several views want to know of the mirror as a whole.

import { cluster, derived } from './cluster.js';
import { watch } from './http.js';

export const allAgents = derived(() => [...cluster.agents.values()]);
export const allFrameworks = derived(() => [...cluster.frameworks.values()]);
export const allTasks = derived(() => [...cluster.tasks.values()]);

/** The resources of all agents, by name. */
export const capacity = derived(() => {
  const sum = { __proto__: null };
  for (const { state, total } of allAgents()) {
    if (state === 'removed' || state === 'recovering') continue;
    for (const name in total) sum[name] = (sum[name] ?? 0) + total[name];
  }
  return sum;
});

const NO_TASKS = { active: 0, finished: 0, failed: 0, killed: 0, unreachable: 0, cpus: 0, mem: 0 };

/** A function from a value of `field` to the count of its tasks in each group, and what the active ones hold. */
function tally(field) {
  const tallies = derived(() => {
    const all = new Map();
    for (const task of allTasks()) {
      let own = all.get(task[field]);
      if (!own) all.set(task[field], (own = { ...NO_TASKS }));
      own[task.group] += 1;
      if (task.group !== 'active') continue;
      own.cpus += task.cpus;
      own.mem += task.mem;
    }
    return all;
  });
  return (id) => tallies().get(id) ?? NO_TASKS;
}

export const tasksOfAgent = tally('agentId');
export const tasksOfFramework = tally('frameworkId');
const tasksOfGroup = tally('group');

export function taskCount(group) {
  return tasksOfGroup(group)[group];
}

/** A function from the id of an agent or framework to what it has in use and on offer, which no event tells. */
export function holdings() {
  const { data } = watch('state-summary', 2, ({ slaves = [], frameworks = [] }) => {
    const entry = (own) => [own.id, { used: own.used_resources, offered: own.offered_resources }];
    return new Map([...slaves, ...frameworks].map(entry));
  });
  return (id) => data?.get(id) ?? { used: {}, offered: {} };
}
