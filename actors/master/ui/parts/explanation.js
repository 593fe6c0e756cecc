// Why a framework gets no offers: the master's `/explain`.

import { h } from '../core/dom.js';
import { capital, counted, duration, now, percent, word } from '../core/format.js';
import { url, watch } from '../core/http.js';
import { amount } from '../core/resources.js';
import { card, empty, loaded, notice } from './layout.js';
import { table } from './table.js';
import { agentLink, ago, chips, frameworkLink, roleLink } from './values.js';

const HOPEFUL = ['offered', 'pending'];

const REFUSED = [
  { title: 'Operation', cell: ({ operation }) => capital(word(operation)), width: '130px' },
  { title: 'Cause', cell: ({ cause }) => h('div.wrap', cause) },
  { title: 'Agent', cell: (own) => agentLink(own.agent_id), width: '18%', minor: true },
  { title: 'When', cell: ({ time }) => ago(time), numeric: true, width: '100px' },
];

/** For all roles of a framework, or for one. */
export function explanation(frameworkId, role) {
  const source = watch(url('explain', { framework_id: frameworkId, ...(role && { role }) }), 3);
  return loaded(source, ({ roles, roles_omitted: omitted, refused_operations: refused }) => [
    roles.length === 0 &&
      h('section.card', empty('roles', 'It has no role', 'Offers are made only to the roles of a framework.')),
    roles.map(forRole),
    omitted > 0 && notice('quiet', `${counted(omitted, 'further role')} can be seen on the page of each.`),
    refused.length > 0 && card(['Refused operations', h('span.faint', 'Latest first')], table(REFUSED, refused)),
  ]);
}

function forRole({ role, share, causes }) {
  const head = [['Offers in the role ', roleLink(role)], h('span.faint', `Its share is ${percent(share)}`)];
  return card(head, causes.length ? h('ul.causes', causes.map(cause)) : empty('agents', 'There is no agent to offer'));
}

function cause({ cause, summary, count, agents }) {
  return h(
    'li',
    { key: cause, 'data-tone': HOPEFUL.includes(cause) ? 'good' : 'warn' },
    h('span.badge', counted(count, 'agent')),
    h(
      'div',
      h('h3', capital(summary)),
      h(
        'ul',
        agents.map(example),
        agents.length > 0 && count > agents.length && h('li.faint', `and ${count - agents.length} more`),
      ),
    ),
  );
}

/** Chips for resources in the form `cpus(web):2;mem:512`. */
function resourceChips(text) {
  const entry = (part) => {
    const [, name = part, remark, value] = part.match(/^([^([{<:]+)(.*):(.*)$/s) ?? [];
    return [name, Number.isFinite(Number(value)) ? amount(name, Number(value)) : value, remark];
  };
  return chips(text.split(';').map(entry));
}

function example({ id, free, until, offer }) {
  const held =
    offer &&
    h(
      'div',
      h('span', frameworkLink(offer.framework_id), ` has held for ${duration(offer.held_secs)}`),
      resourceChips(offer.resources),
    );
  const rest = free ? h('div', 'Free', resourceChips(free)) : !offer && h('div', 'Nothing is free');
  return h(
    'li.example',
    { key: id },
    agentLink(id),
    h('div', held, rest),
    until && h('span.time', `for ${duration(Math.max(1, until - now()))} more`),
  );
}
