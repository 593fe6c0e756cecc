// Resource providers, and the operations that are under way or not yet acknowledged.

import { derived } from '../core/cluster.js';
import { capital, number, word } from '../core/format.js';
import { via, watch, watchCall } from '../core/http.js';
import { allAgents } from '../core/sums.js';
import { empty, heading, loaded, tabs } from '../parts/layout.js';
import { list } from '../parts/table.js';
import { NOTHING, agentLink, badge, frameworkLink, link, twoLines, valueChips } from '../parts/values.js';

const allProviders = derived(() =>
  allAgents()
    .filter(({ state }) => state !== 'removed')
    .flatMap((agent) =>
      (agent.wire.resource_providers ?? []).map((own) => ({
        ...own.resource_provider_info,
        id: own.resource_provider_info.id?.value,
        resources: own.total_resources,
        agent,
      })),
    ),
);

const NAME = {
  title: 'Provider',
  cell: ({ name, type }) => twoLines(name, type),
  sort: ({ name }) => name,
  width: '30%',
};
const RESOURCES = { title: 'Resources', cell: ({ resources }) => valueChips(resources) ?? NOTHING };
const AGENT = {
  title: 'Agent',
  cell: ({ agent }) => link(['agents', agent.id], agent.name, { tab: 'providers' }),
  sort: ({ agent }) => agent.order,
  width: '20%',
};
const STATE = { title: 'State', cell: ({ state }) => badge(state), sort: ({ state }) => state, width: '140px' };
const PENDING = { title: 'Pending', cell: (own) => number(own.pending_operations), numeric: true, width: '96px' };

const kindOf = ({ info }) => word(info.type ?? 'UNKNOWN');
const stateOf = ({ latest_status: status }) => word(status.state);

/** The resources that an operation works on: each kind has its own field for them. */
function subject({ info }) {
  const { resources, volumes, volume, source } = info[info.type?.toLowerCase()] ?? {};
  return [resources ?? volumes ?? volume ?? source ?? []].flat();
}

const OPERATIONS = [
  {
    title: 'Operation',
    cell: (own) => twoLines(capital(kindOf(own)), own.latest_status.message ?? own.info.id?.value),
    sort: kindOf,
  },
  { title: 'State', cell: (own) => badge(stateOf(own)), sort: stateOf, width: '150px' },
  { title: 'Resources', cell: (own) => valueChips(subject(own)), width: '28%' },
  {
    title: 'Framework',
    cell: ({ framework_id: id }) => (id ? frameworkLink(id.value) : 'An operator'),
    width: '15%',
    minor: true,
  },
  { title: 'Agent', cell: ({ agent_id: id }) => agentLink(id?.value), width: '15%', minor: true },
];

function providerList(rows, columns) {
  const none = empty(
    'providers',
    'No provider is connected',
    'A provider adds resources, such as disks, to its agent, and carries out the operations on them.',
  );
  const text = ({ name, type, id, agent }) => [name, type, id, agent?.name].join(' ').toLowerCase();
  return list({ noun: 'provider', rows, columns, key: ({ id }) => id, text, order: 'provider', none });
}

/** Those of one agent, which unlike the master also knows the ones that are disconnected. */
export function providersOf(agentId) {
  return loaded(watch(via(agentId, 'providers'), 2), (page) =>
    providerList(page.providers, [NAME, STATE, RESOURCES, PENDING]),
  );
}

function operationList(rows) {
  const none = empty(
    'check',
    'No operation is open',
    'An operation is listed until it has ended and its framework has acknowledged that.',
  );
  const text = (own) => [kindOf(own), own.info.id?.value, own.latest_status.message].join(' ').toLowerCase();
  const groups = [...new Set(rows.map(stateOf))].sort();
  return list({
    noun: 'operation',
    rows,
    columns: OPERATIONS,
    key: ({ uuid }) => uuid.value,
    text,
    order: 'state',
    none,
    group: stateOf,
    groups,
  });
}

export default function providers() {
  const operations = watchCall('GET_OPERATIONS', 2, (page) => page.operations ?? []);
  return [
    heading({ title: 'Providers', about: 'What adds resources to agents, and the operations on resources.' }),
    tabs([
      {
        id: 'providers',
        label: 'Providers',
        count: allProviders().length,
        show: () => providerList(allProviders(), [NAME, RESOURCES, AGENT]),
      },
      {
        id: 'operations',
        label: 'Operations',
        count: operations.data?.length,
        show: () => loaded(operations, operationList),
      },
    ]),
  ];
}
