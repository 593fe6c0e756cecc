// All frameworks.

import { h } from '../core/dom.js';
import { number, percent, shortId } from '../core/format.js';
import { amount, dominant, title } from '../core/resources.js';
import { allFrameworks, capacity, holdings, tasksOfFramework } from '../core/sums.js';
import { empty, heading } from '../parts/layout.js';
import { bar, legend, meter } from '../parts/meter.js';
import { list } from '../parts/table.js';
import { NOTHING, ago, badge, frameworkLink, joined, link, roleLink, twoLines } from '../parts/values.js';

const STATES = ['active', 'inactive', 'disconnected', 'recovering', 'completed'];

export default function frameworks() {
  const none = empty(
    'frameworks',
    'No framework has subscribed',
    'The quickest one is ',
    h('code', 'mesolith run -- echo hello'),
  );
  const text = ({ name, id, roles, info }) => [name, id, info.user, info.principal, ...roles].join(' ').toLowerCase();
  const actions = legend([
    ['used', 'Used'],
    ['offered', 'Offered'],
  ]);
  return [
    heading({ title: 'Frameworks', about: 'The schedulers that take offers and launch tasks.', actions }),
    list({
      noun: 'framework',
      rows: allFrameworks(),
      columns: columns(holdings()),
      key: ({ id }) => id,
      text,
      order: 'state',
      none,
      group: ({ state }) => state,
      groups: STATES,
    }),
  ];
}

function columns(held) {
  const share = ({ id }) => dominant(held(id).used, capacity());
  const shareMeter = (own) => {
    const [{ used, offered }, { name, share: fraction }] = [held(own.id), share(own)];
    const gauge = bar(capacity()[name], [
      ['used', used[name]],
      ['offered', offered[name]],
    ]);
    return own.state === 'completed' ? NOTHING : meter(percent(fraction), `of ${title(name)}`, gauge);
  };
  const resource = (name) => {
    const sort = ({ id }) => held(id).used[name] ?? 0;
    return {
      title: title(name),
      cell: (own) => (sort(own) ? amount(name, sort(own)) : NOTHING),
      sort,
      numeric: true,
      width: '98px',
      minor: true,
    };
  };
  const [active, failed] = ['active', 'failed'].map(
    (group) =>
      ({ id }) =>
        tasksOfFramework(id)[group],
  );
  const failures = (own) =>
    failed(own) ? h('span.alarm', link(['frameworks', own.id], number(failed(own)), { show: 'failed' })) : NOTHING;
  const name = ({ id, roles }) =>
    twoLines(frameworkLink(id), [
      h('span', { title: id }, shortId(id)),
      roles.length > 0 && ' · ',
      joined(roles.slice(0, 5).map(roleLink)),
    ]);
  return [
    { title: 'Framework', cell: name, sort: ({ order }) => order },
    {
      title: 'State',
      cell: ({ state }) => badge(state),
      sort: ({ state, since }) => STATES.indexOf(state) * 1e11 - (since ?? 0),
      width: '134px',
    },
    { title: 'Share', cell: shareMeter, sort: (own) => share(own).share, width: '17%' },
    resource('cpus'),
    resource('mem'),
    { title: 'Tasks', cell: (own) => number(active(own)), sort: active, numeric: true, width: '84px' },
    { title: 'Failed', cell: failures, sort: failed, numeric: true, width: '84px' },
    {
      title: 'Joined',
      cell: ({ since }) => ago(since),
      sort: ({ since }) => since ?? 0,
      numeric: true,
      width: '100px',
      minor: true,
    },
  ];
}
