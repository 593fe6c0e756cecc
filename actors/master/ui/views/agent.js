// One agent.

import { cluster } from '../core/cluster.js';
import { h } from '../core/dom.js';
import { counted, duration, seconds, word } from '../core/format.js';
import { call } from '../core/http.js';
import { allTasks, holdings, tasksOfAgent } from '../core/sums.js';
import { flags, hooks, log } from '../parts/daemon.js';
import { action } from '../parts/dialog.js';
import { facts, heading, missing, notice, tabs } from '../parts/layout.js';
import { usageTiles } from '../parts/meter.js';
import { badge, chips, link, moment, valueChips } from '../parts/values.js';
import { providersOf } from './providers.js';
import { taskList } from './tasks.js';

const TROUBLES = new Map([
  ['disconnected', 'The master has no connection to this agent, so its files and statistics cannot be read.'],
  ['recovering', 'This agent has not registered since the master was elected.'],
  ['removed', 'The master has removed this agent: it was unreachable, shut down, or marked as gone.'],
  ['deactivated', 'This agent is not offered to frameworks. Its tasks run on.'],
  ['draining', 'The tasks of this agent are being killed, and it is not offered to frameworks.'],
  ['drained', 'This agent runs nothing, and is not offered to frameworks until it is reactivated.'],
]);

export default function agent(id) {
  const own = cluster.agents.get(id);
  if (!own) return missing('agent', id, 'It may be unreachable, or have been removed.');
  const tasks = allTasks().filter(({ agentId }) => agentId === id);
  const trail = [link(['agents'], 'Agents')];
  return [
    heading({ title: own.name, trail, badge: badge(own.state), about: h('code', id), actions: actions(own) }),
    TROUBLES.has(own.state) && notice('warn', TROUBLES.get(own.state)),
    usageTiles(holdings()(id), own.total),
    tabs([
      { id: 'tasks', label: 'Tasks', count: tasks.length, show: () => taskList(tasks, 'Agent') },
      { id: 'details', label: 'Details', show: () => h('section.card', details(own)) },
      { id: 'providers', label: 'Providers', show: () => providersOf(id) },
      { id: 'hooks', label: 'Hooks', show: () => hooks(id) },
      { id: 'flags', label: 'Flags', show: () => flags(id) },
      { id: 'log', label: 'Log', show: () => log(id) },
    ]),
  ];
}

function actions({ id, name, state }) {
  const change = (verb, text, danger) =>
    action(verb, {
      title: `${verb} ${name}?`,
      text,
      danger,
      act: () => call(`${verb.toUpperCase()}_AGENT`, { agent_id: { value: id } }),
    });
  return [
    ['deactivated', 'drained'].includes(state) &&
      change('Reactivate', 'Its resources are offered to frameworks again.'),
    ['active', 'disconnected'].includes(state) &&
      change('Deactivate', 'It is no longer offered to frameworks. Its tasks run on.'),
    ['active', 'disconnected', 'deactivated'].includes(state) &&
      change(
        'Drain',
        `This kills ${counted(tasksOfAgent(id).active, 'task')}, and the agent is no longer offered to frameworks.`,
        true,
      ),
  ];
}

function details({ wire, since, ended }) {
  const { hostname, port, attributes, domain } = wire.agent_info;
  const [place, grace] = [domain?.fault_domain, seconds(wire.drain_info?.config.max_grace_period)];
  return facts([
    ['Address', `${hostname}:${port}`],
    ['Registered', moment(since)],
    ['Registered again', moment(seconds(wire.reregistered_time))],
    ['Removed', moment(ended)],
    ['Draining since', moment(seconds(wire.estimated_drain_start_time))],
    ['Longest grace period', grace !== undefined && duration(grace)],
    ['Region and zone', place && `${place.region.name}, ${place.zone.name}`],
    ['Resources', valueChips(wire.total_resources)],
    ['Attributes', valueChips(attributes)],
    ['Capabilities', chips((wire.capabilities ?? []).map(({ type = 'UNKNOWN' }) => [word(type)]))],
  ]);
}
