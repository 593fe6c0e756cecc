// All agents.

import { h } from '../core/dom.js';
import { number, shortId } from '../core/format.js';
import { title, valueOf } from '../core/resources.js';
import { allAgents, capacity, holdings, tasksOfAgent } from '../core/sums.js';
import { heading } from '../parts/layout.js';
import { legend, usageMeter } from '../parts/meter.js';
import { list } from '../parts/table.js';
import { NOTHING, agentLink, ago, badge, twoLines } from '../parts/values.js';
import { noAgents } from './overview.js';

const STATES = ['active', 'disconnected', 'recovering', 'deactivated', 'draining', 'drained', 'removed'];

function attributes({ wire }) {
  return (wire.agent_info.attributes ?? []).map((own) => `${own.name}:${valueOf(own)}`);
}

export default function agents() {
  const held = holdings();
  const resource = (name, minor) =>
    capacity()[name] > 0 && {
      title: title(name),
      cell: (agent) => (agent.total[name] ? usageMeter(name, held(agent.id), agent.total) : NOTHING),
      sort: (agent) => (held(agent.id).used[name] ?? 0) / (agent.total[name] || 1),
      width: '16%',
      minor,
    };
  const name = (agent) =>
    twoLines(
      agentLink(agent.id),
      h('span', { title: agent.id }, [shortId(agent.id), ...attributes(agent)].join(' · ')),
    );
  const tasks = ({ id }) => tasksOfAgent(id).active;
  const columns = [
    { title: 'Agent', cell: name, sort: ({ order }) => order },
    { title: 'State', cell: ({ state }) => badge(state), sort: ({ state }) => state, width: '134px' },
    resource('cpus'),
    resource('mem'),
    resource('disk', true),
    { title: 'Tasks', cell: (agent) => number(tasks(agent)), sort: tasks, numeric: true, width: '84px' },
    {
      title: 'Joined',
      cell: ({ since }) => ago(since),
      sort: ({ since }) => since ?? 0,
      numeric: true,
      width: '100px',
      minor: true,
    },
  ];
  const text = (agent) => (agent.text ??= [agent.name, agent.id, ...attributes(agent)].join(' ').toLowerCase());
  return [
    heading({
      title: 'Agents',
      about: 'The machines that run tasks.',
      actions: legend([
        ['used', 'Used'],
        ['offered', 'Offered'],
      ]),
    }),
    list({
      noun: 'agent',
      rows: allAgents(),
      columns,
      key: ({ id }) => id,
      text,
      order: 'agent',
      none: noAgents(),
      group: ({ state }) => state,
      groups: STATES,
    }),
  ];
}
