// The master that serves this page.

import { h } from '../core/dom.js';
import { watch, watchCall } from '../core/http.js';
import { flags, log } from '../parts/daemon.js';
import { facts, heading, tabs } from '../parts/layout.js';
import { joined, moment } from '../parts/values.js';

/** Each of these is undefined until the master has answered. */
export function masterFacts() {
  const { master_info: info, start_time: started, elected_time: elected } = watchCall('GET_MASTER', 10).data ?? {};
  const cluster = watch('flags', 60).data?.flags.cluster || undefined;
  return { cluster, id: info?.id, address: info && `${info.hostname}:${info.port}`, started, elected };
}

export default function master() {
  const { cluster, id, address, started, elected } = masterFacts();
  const { data: versions } = watch('version', 60);
  const details = facts([
    ['Cluster', cluster],
    ['Address', address],
    ['Id', id && h('code', id)],
    ['Version', versions && [versions.mesolith_version, h('span.faint', ` with the API of Mesos ${versions.version}`)]],
    ['Started', moment(started)],
    ['Elected', moment(elected)],
    [
      'Pages',
      joined(
        ['help', 'metrics', 'metrics/snapshot', 'state-summary'].map((path) => h('a', { href: path }, `/${path}`)),
      ),
    ],
  ]);
  return [
    heading({ title: 'Master', about: 'The leader of this cluster.' }),
    h('section.card', details),
    tabs([
      { id: 'flags', label: 'Flags', show: () => flags() },
      { id: 'log', label: 'Log', show: () => log() },
    ]),
  ];
}
