// A mirror of the cluster, built from the master's events.

import { naturalKey, now, seconds, word } from './format.js';
import { amounts } from './resources.js';

/** How much of what has ended is remembered, unless the master's snapshot has more. */
const ENDED_TASKS = 50_000;
const ENDED_OTHERS = 1000;
const STATUSES = 100;

const GROUPS = new Map([
  ...['staging', 'starting', 'running', 'killing'].map((state) => [state, 'active']),
  ...['unreachable', 'unknown'].map((state) => [state, 'unreachable']),
  ['finished', 'finished'],
  ['killed', 'killed'],
]);

/** Records by id. Of those that have ended it keeps the latest `most`, and up to a tenth more. */
class Records extends Map {
  #ended = new Set();

  constructor(most) {
    super();
    this.most = most;
  }

  put(id, record, hasEnded) {
    this.set(id, record);
    this.#ended.delete(id);
    if (hasEnded) this.#ended.add(id);
    if (this.#ended.size <= this.most * 1.1) return;
    for (const oldest of this.#ended) {
      if (this.#ended.size <= this.most) break;
      this.#ended.delete(oldest);
      this.delete(oldest);
    }
  }
}

export const cluster = { agents: new Map(), frameworks: new Map(), tasks: new Map() };
let version = 0;

/** Wraps a function of the mirror, so that it runs once for each state of it. */
export function derived(compute) {
  let [seen, value] = [-1, undefined];
  return () => {
    if (seen !== version) [seen, value] = [version, compute()];
    return value;
  };
}

export function taskKey(frameworkId, taskId) {
  return `${frameworkId}/${taskId}`;
}

/** One of `active`, `finished`, `failed`, `killed` and `unreachable`. */
export function groupOf(state) {
  return GROUPS.get(state) ?? 'failed';
}

export function hasEnded(task) {
  return task.group !== 'active' && task.group !== 'unreachable';
}

export function apply(event) {
  if (!Object.hasOwn(HANDLERS, event.type)) return;
  HANDLERS[event.type](event[event.type.toLowerCase()]);
  version += 1;
}

const HANDLERS = {
  SUBSCRIBED: ({ get_state }) => load(get_state ?? {}),
  AGENT_ADDED: ({ agent }) => putAgent(agent),
  AGENT_REMOVED: ({ agent_id }) => end(cluster.agents, agent_id.value, 'removed'),
  FRAMEWORK_ADDED: ({ framework }) => putFramework(framework),
  FRAMEWORK_UPDATED: ({ framework }) => putFramework(framework),
  FRAMEWORK_REMOVED: ({ framework_info }) => end(cluster.frameworks, framework_info.id.value, 'completed'),
  TASK_ADDED: ({ task }) => putTask(readTask(task, now())),
  TASK_UPDATED: updateTask,
};

function load({ get_agents: agents = {}, get_frameworks: frameworks = {}, get_tasks: tasks = {} }) {
  const [completed, ended] = [frameworks.completed_frameworks ?? [], tasks.completed_tasks ?? []];
  cluster.agents = new Records(ENDED_OTHERS);
  cluster.frameworks = new Records(Math.max(ENDED_OTHERS, completed.length));
  cluster.tasks = new Records(Math.max(ENDED_TASKS, ended.length));
  agents.recovered_agents?.forEach((info) =>
    putAgent({ agent_info: info, total_resources: info.resources }, 'recovering'),
  );
  agents.agents?.forEach((agent) => putAgent(agent));
  completed.forEach((framework) => putFramework(framework, 'completed'));
  frameworks.frameworks?.forEach((framework) => putFramework(framework));
  ended
    .map((wire) => readTask(wire))
    .sort((one, other) => one.updated - other.updated)
    .forEach(putTask);
  for (const list of [tasks.unreachable_tasks, tasks.tasks]) list?.forEach((wire) => putTask(readTask(wire)));
}

function end(records, id, state) {
  if (records.has(id)) records.put(id, { ...records.get(id), state, ended: now() }, true);
}

function agentState({ active, deactivated, drain_info: drain }) {
  if (drain) return word(drain.state);
  if (deactivated) return 'deactivated';
  return active ? 'active' : 'disconnected';
}

function putAgent(wire, state = agentState(wire)) {
  const {
    id: { value: id },
    hostname: name,
  } = wire.agent_info;
  const [total, since] = [amounts(wire.total_resources), seconds(wire.registered_time)];
  cluster.agents.put(id, { id, name, order: naturalKey(name), state, total, since, wire }, false);
}

function frameworkState({ active, connected, recovered }) {
  if (connected) return active ? 'active' : 'inactive';
  return recovered ? 'recovering' : 'disconnected';
}

function putFramework(wire, state = frameworkState(wire)) {
  const info = wire.framework_info;
  const [id, isMultiRole] = [info.id.value, info.capabilities?.some(({ type }) => type === 'MULTI_ROLE')];
  const [name, roles] = [info.name || id, isMultiRole ? (info.roles ?? []) : [info.role ?? '*']];
  const [since, ended] = [seconds(wire.registered_time), seconds(wire.unregistered_time)];
  cluster.frameworks.put(
    id,
    { id, name, order: naturalKey(name), state, roles, since, ended, info },
    state === 'completed',
  );
}

function readStatus(wire) {
  const { state, timestamp: time, message, reason, source, healthy, check_status: check } = wire;
  const { container_id: container, network_infos: networks } = wire.container_status ?? {};
  return { state: word(state), time, message, reason, source, healthy, check, container, networks };
}

function readTask(wire, added) {
  const [id, frameworkId, held] = [wire.task_id.value, wire.framework_id.value, amounts(wire.resources)];
  const [state, statuses] = [word(wire.state), (wire.statuses ?? []).map(readStatus)];
  return {
    key: taskKey(frameworkId, id),
    id,
    name: wire.name || id,
    frameworkId,
    agentId: wire.agent_id.value,
    executorId: wire.executor_id?.value,
    role: wire.resources?.[0]?.allocation_info?.role,
    user: wire.user,
    container: wire.container,
    labels: wire.labels?.labels,
    resources: wire.resources,
    cpus: held.cpus ?? 0,
    mem: held.mem ?? 0,
    state,
    group: groupOf(state),
    statuses,
    started: statuses[0]?.time ?? added,
    updated: statuses.at(-1)?.time ?? added ?? 0,
    // For sorting and searching, made when first needed.
    order: undefined,
    text: undefined,
  };
}

function putTask(task) {
  cluster.tasks.put(task.key, task, hasEnded(task));
}

function updateTask({ framework_id, status: wire, state }) {
  const task = cluster.tasks.get(taskKey(framework_id.value, wire.task_id.value));
  if (!task) return;
  const status = readStatus(wire);
  if (task.statuses.at(-1)?.state === status.state) task.statuses.pop();
  else if (task.statuses.length >= STATUSES) task.statuses.splice(1, 1);
  task.statuses.push(status);
  task.state = word(state);
  task.group = groupOf(task.state);
  task.updated = status.time ?? now();
  task.started = Math.min(task.started ?? Infinity, task.updated);
  task.text = undefined;
  putTask(task);
}
