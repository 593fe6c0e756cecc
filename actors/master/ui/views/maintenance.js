// The maintenance schedule, and the agents that are drained or deactivated.

import { h } from '../core/dom.js';
import { date, duration, now, number, relative, seconds } from '../core/format.js';
import { watchCall } from '../core/http.js';
import { allAgents, tasksOfAgent } from '../core/sums.js';
import { empty, heading, loaded, tabs } from '../parts/layout.js';
import { bar, meter } from '../parts/meter.js';
import { list } from '../parts/table.js';
import { NOTHING, agentLink, ago, badge, chips, frameworkLink, twoLines } from '../parts/values.js';

const OUT_OF_SERVICE = ['draining', 'drained', 'deactivated'];
const ANSWERS = new Map([
  ['ACCEPT', 'accepted'],
  ['DECLINE', 'declined'],
]);

const machineKey = ({ hostname = '', ip = '' }) => `${hostname.toLowerCase()} ${ip}`;
const nameOf = ({ hostname, ip }) => hostname || ip;

/** A row for each machine of the schedule. */
function machines({ windows = [] }, { draining_machines: draining = [], down_machines: down = [] }) {
  const answers = new Map(draining.map(({ id, statuses }) => [machineKey(id), statuses]));
  const downKeys = new Set(down.map(machineKey));
  return windows.flatMap(({ machine_ids: ids = [], unavailability }) =>
    ids.map((id) => ({
      ...id,
      state: downKeys.has(machineKey(id)) ? 'down' : 'scheduled',
      start: seconds(unavailability.start),
      length: seconds(unavailability.duration),
      answers: answers.get(machineKey(id)) ?? [],
    })),
  );
}

/** Draws each window on one scale, from now to the end of the last. */
function windowCell(rows) {
  const first = now();
  const last = rows.reduce(
    (most, { start, length }) => Math.max(most, start + (length ?? (start - first) / 4)),
    first + 60,
  );
  return ({ start, length }) => {
    const [from, to] = [start, start + (length ?? Infinity)].map((time) => Math.max(first, Math.min(time, last)));
    const gauge = bar(last - first, [
      ['gap', from - first],
      ['offered', to - from],
    ]);
    return meter(
      date(start),
      `${relative(start)}, ${length === undefined ? 'for good' : `for ${duration(length)}`}`,
      gauge,
    );
  };
}

function schedule(rows) {
  const answer = ({ framework_id: id, status }) => [
    frameworkLink(id.value),
    ANSWERS.get(status),
    !ANSWERS.has(status) && 'no answer',
  ];
  const columns = [
    { title: 'Machine', cell: (own) => twoLines(nameOf(own), own.hostname && own.ip), sort: nameOf },
    { title: 'State', cell: ({ state }) => badge(state), sort: ({ state }) => state, width: '124px' },
    { title: 'Window', cell: windowCell(rows), sort: ({ start }) => start, width: '37%' },
    {
      title: 'Inverse offers',
      cell: ({ answers }) => chips(answers.map(answer)) ?? NOTHING,
      width: '30%',
      minor: true,
    },
  ];
  const none = empty(
    'maintenance',
    'No maintenance is planned',
    'A schedule that is posted to ',
    h('code', '/maintenance/schedule'),
    ' asks frameworks to leave machines in time.',
  );
  return list({
    noun: 'machine',
    rows,
    columns,
    key: machineKey,
    text: machineKey,
    order: 'window',
    none,
    group: ({ state }) => state,
    groups: ['scheduled', 'down'],
  });
}

function outOfService(rows) {
  const tasks = ({ id }) => tasksOfAgent(id).active;
  const since = ({ wire }) => seconds(wire.estimated_drain_start_time) ?? 0;
  const name = ({ id, wire }) =>
    twoLines(agentLink(id), wire.drain_info?.config.mark_gone && 'Is marked gone once it is drained');
  const columns = [
    { title: 'Agent', cell: name, sort: ({ order }) => order },
    { title: 'State', cell: ({ state }) => badge(state), sort: ({ state }) => state, width: '134px' },
    { title: 'Tasks left', cell: (own) => number(tasks(own)), sort: tasks, numeric: true, width: '110px' },
    { title: 'Since', cell: (own) => ago(since(own)), sort: since, numeric: true, width: '110px' },
  ];
  const none = empty('check', 'No agent is drained or deactivated', "Both can be done on an agent's page.");
  return list({
    noun: 'agent',
    rows,
    columns,
    key: ({ id }) => id,
    text: ({ name }) => name.toLowerCase(),
    order: 'agent',
    none,
  });
}

export default function maintenance() {
  const planned = watchCall('GET_MAINTENANCE_SCHEDULE', 3, (page) => page.schedule ?? {});
  const status = watchCall('GET_MAINTENANCE_STATUS', 3, (page) => page.status ?? {});
  const source = {
    data: planned.data && status.data && machines(planned.data, status.data),
    error: planned.error ?? status.error,
  };
  const agents = allAgents().filter(({ state }) => OUT_OF_SERVICE.includes(state));
  return [
    heading({ title: 'Maintenance', about: 'Planned downtime, and agents that are out of service.' }),
    tabs([
      { id: 'schedule', label: 'Schedule', count: source.data?.length, show: () => loaded(source, schedule) },
      { id: 'agents', label: 'Out of service', count: agents.length, show: () => outOfService(agents) },
    ]),
  ];
}
