// Dynamic reservations, and which of them no framework can be offered.

import { cluster } from '../core/cluster.js';
import { h } from '../core/dom.js';
import { counted, naturalKey } from '../core/format.js';
import { watch } from '../core/http.js';
import { empty, heading, loaded, notice } from '../parts/layout.js';
import { list } from '../parts/table.js';
import { agentLink, ago, badge, frameworkLink, roleLink, twoLines, valueChips } from '../parts/values.js';

const stateOf = ({ orphaned }) => (orphaned ? 'orphaned' : 'claimed');
const ownerOf = ({ framework_id: id }) => (id ? (cluster.frameworks.get(id)?.name ?? id) : 'An operator');
const owner = (own) =>
  twoLines(own.framework_id ? frameworkLink(own.framework_id) : ownerOf(own), own.bound && 'Ends with its framework');
const bare = (resources) => resources.map((resource) => ({ ...resource, reservations: undefined }));

const COLUMNS = [
  { title: 'Role', cell: ({ role }) => roleLink(role), sort: ({ role }) => role, width: '16%' },
  {
    title: 'State',
    cell: (own) => badge(stateOf(own), own.orphaned ? 'warn' : 'good'),
    sort: ({ orphaned }) => Number(!orphaned),
    width: '120px',
  },
  { title: 'Resources', cell: ({ resources }) => valueChips(bare(resources)) },
  {
    title: 'Agent',
    cell: (own) => agentLink(own.agent_id),
    sort: ({ hostname }) => naturalKey(hostname),
    width: '16%',
  },
  { title: 'Made by', cell: owner, sort: ownerOf, width: '17%', minor: true },
  {
    title: 'Made',
    cell: ({ since }) => ago(since),
    sort: ({ since }) => since,
    numeric: true,
    width: '100px',
    minor: true,
  },
];

/** The reservations whose role passes a test. */
export function reservationList(isWanted) {
  const none = empty(
    'reservations',
    'Nothing is reserved',
    "Frameworks and operators can set an agent's resources aside for a role. Those that an agent's flags reserve are on its page.",
  );
  const key = (own) => `${own.agent_id} ${own.role} ${own.framework_id} ${own.since}`;
  const text = (own) =>
    [own.role, own.hostname, own.agent_id, ownerOf(own), ...own.resources.map(({ name }) => name)]
      .join(' ')
      .toLowerCase();
  return loaded(watch('reservations', 3), (all) => {
    const rows = all.filter(({ role }) => isWanted(role));
    const orphans = rows.filter(({ orphaned }) => orphaned).length;
    return [
      orphans > 0 &&
        notice(
          'warn',
          h('b', `${counted(orphans, 'orphan')}.`),
          ' No registered framework can be offered an orphaned reservation. To release them, run ',
          h('code', 'mesolith reservations release --orphaned'),
        ),
      list({
        noun: 'reservation',
        rows,
        columns: COLUMNS,
        key,
        text,
        order: 'state',
        none,
        group: stateOf,
        groups: ['orphaned', 'claimed'],
      }),
    ];
  });
}

export default function reservations() {
  return [
    heading({ title: 'Reservations', about: 'Resources that are set aside for a role.' }),
    reservationList(() => true),
  ];
}
