// All roles, with their shares, weights and quota.

import { h } from '../core/dom.js';
import { counted, naturalKey, number, percent } from '../core/format.js';
import { watch } from '../core/http.js';
import { amount, dominant, title } from '../core/resources.js';
import { capacity } from '../core/sums.js';
import { empty, heading, loaded } from '../parts/layout.js';
import { bar, legend, meter, resourceNames } from '../parts/meter.js';
import { list } from '../parts/table.js';
import { NOTHING, roleLink, twoLines } from '../parts/values.js';

export function watchRoles() {
  return watch('roles', 2, ({ roles }) => roles);
}

/** What a role consumes of one resource, against its guarantee and its limit. */
export function quotaMeter({ quota }, name) {
  const [consumed, guarantee, limit] = [quota.consumed[name], quota.guarantee[name], quota.limit[name]];
  const marks = [
    ['guarantee', guarantee],
    ['limit', limit],
  ];
  const bounds = marks
    .filter(([, value]) => value !== undefined)
    .map(([kind, value]) => `${kind} ${amount(name, value)}`);
  // Only a limit makes the bar look full.
  const whole = Math.max(consumed ?? 0, limit ?? guarantee) * (limit === undefined ? 1.25 : 1);
  const gauge = bar(whole, [['used', consumed]], marks);
  return meter(`${title(name)} ${amount(name, consumed)}`, bounds.join(', '), gauge);
}

/** The resources on which a role has a guarantee or a limit, also one of 0. */
export function quotaNames({ quota }) {
  return resourceNames(
    Object.fromEntries(Object.keys({ ...quota.guarantee, ...quota.limit }).map((name) => [name, 1])),
  );
}

export const QUOTA_LEGEND = [
  ['guarantee', 'Guarantee'],
  ['limit', 'Limit'],
];

function columns(rows) {
  const heaviest = rows.reduce((most, { weight }) => Math.max(most, weight), 0);
  const share = (role) => dominant(role.resources, capacity());
  const shareMeter = (role) => {
    const { name, share: fraction } = share(role);
    const gauge = bar(capacity()[name], [
      ['used', role.allocated[name]],
      ['offered', role.offered[name]],
    ]);
    return meter(percent(fraction), `of ${title(name)}`, gauge);
  };
  const name = (role) =>
    h(
      'div.nested',
      { style: { '--depth': Math.min(role.name.split('/').length - 1, 4) } },
      twoLines(roleLink(role.name), counted(role.frameworks.length, 'framework')),
    );
  const quota = (role) =>
    quotaNames(role).length
      ? h(
          'div.meters',
          quotaNames(role).map((own) => quotaMeter(role, own)),
        )
      : NOTHING;
  return [
    { title: 'Role', cell: name, sort: (role) => naturalKey(role.name).replaceAll('/', '\0') },
    { title: 'Share', cell: shareMeter, sort: (role) => share(role).share, width: '27%' },
    {
      title: 'Weight',
      cell: ({ weight }) => meter(`× ${number(weight)}`, '', bar(heaviest, [['weight', weight]])),
      sort: ({ weight }) => weight,
      width: '14%',
    },
    { title: 'Quota', cell: quota, width: '38%' },
  ];
}

export default function roles() {
  const none = empty(
    'roles',
    'No role is in use',
    'A role exists once it has a framework, a reservation, a weight or a quota.',
  );
  const actions = legend([['used', 'Used'], ['offered', 'Offered'], ...QUOTA_LEGEND]);
  const [key, text] = [({ name }) => name, ({ name }) => name.toLowerCase()];
  return [
    heading({ title: 'Roles', about: 'Offers go first to the role with the smallest share for its weight.', actions }),
    loaded(watchRoles(), (rows) =>
      list({ noun: 'role', rows, columns: columns(rows), key, text, order: 'role', none }),
    ),
  ];
}
