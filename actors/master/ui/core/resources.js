// Resources and attributes, from the API's messages to sums and words.

import { bytes, number } from './format.js';

const TITLES = new Map([
  ['cpus', 'CPUs'],
  ['mem', 'Memory'],
  ['disk', 'Disk'],
  ['gpus', 'GPUs'],
]);

export const STANDARD = [...TITLES.keys()];

/** The scalars of a list of resources, added up by name. */
export function amounts(resources = []) {
  const sum = { __proto__: null };
  for (const { name, scalar } of resources) if (scalar) sum[name] = (sum[name] ?? 0) + scalar.value;
  return sum;
}

export function title(name) {
  return TITLES.get(name) ?? name;
}

export function amount(name, value = 0) {
  return name === 'mem' || name === 'disk'
    ? bytes(value * 2 ** 20)
    : number(value < 10 ? value : Math.round(value * 10) / 10);
}

/** The value of a resource or an attribute. */
export function valueOf({ name, scalar, ranges, set, text }) {
  if (scalar) return amount(name, scalar.value);
  if (ranges)
    return (ranges.range ?? []).map(({ begin, end }) => (begin === end ? begin : `${begin}–${end}`)).join(', ');
  return set ? (set.item ?? []).join(', ') : (text?.value ?? '');
}

/** What sets a resource apart from others of its name. */
export function terms({ reservations, disk, revocable, shared }) {
  return [
    reservations?.length && `for ${reservations.at(-1).role}`,
    disk?.source && [disk.source.type.toLowerCase(), disk.source.profile].filter(Boolean).join(' '),
    disk?.persistence && `volume ${disk.persistence.id}`,
    revocable && 'revocable',
    shared && 'shared',
  ]
    .filter(Boolean)
    .join(', ');
}

/** The resource of which `held` has the largest fraction of `total`, and that fraction. */
export function dominant(held, total) {
  const shares = Object.entries(held).map(([name, value]) => ({ name, share: total[name] ? value / total[name] : 0 }));
  return shares.reduce((most, own) => (own.share > most.share ? own : most), { name: 'cpus', share: 0 });
}
