// The pieces that pages are laid out with.

import { h } from '../core/dom.js';
import { number } from '../core/format.js';
import { chosen, href, hrefWith, route, setQuery } from '../core/router.js';
import { connection } from '../core/stream.js';
import { icon } from './icons.js';

/** The head of a page, which also names the browser's tab. `trail` are the links that lead to it. */
export function heading({ title, trail, badge, about, actions }) {
  return h(
    'header.heading',
    { after: () => (document.title = `${title} · Mesolith`) },
    h(
      'div',
      trail &&
        h(
          'nav.trail',
          { 'aria-label': 'Breadcrumbs' },
          trail.map((link) => [link, icon('right')]),
        ),
      h('div.title', h('h1', title), badge),
      about && h('p.about', about),
    ),
    actions && h('div.actions', actions),
  );
}

/** A box with a title, and optionally something at the right of that. */
export function card([title, aside], ...content) {
  return h('section.card', h('header', h('h2', title), aside && h('div.aside', aside)), content);
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false && value.length !== 0);
  return h(
    'dl.facts',
    known.map(([name, value]) => h('div', { key: name }, h('dt', name), h('dd', value))),
  );
}

export function empty(symbol, title, ...advice) {
  return h('div.empty', h('span.symbol', icon(symbol)), h('h3', title), advice.length > 0 && h('p', advice));
}

/** The page for an id that the master does not know. */
export function missing(kind, id, advice) {
  const back = h('a', { href: href([`${kind}s`]) }, `See all ${kind}s`);
  return [
    heading({ title: `No such ${kind}` }),
    h('section.card', empty('search', [`The master knows no ${kind} `, h('code', id)], advice, ' ', back)),
  ];
}

/** `tone` is `bad`, `warn`, `good` or `quiet`. */
export function notice(tone, ...content) {
  return h('div.notice', { 'data-tone': tone }, icon(tone === 'good' ? 'check' : 'warning'), h('div', content));
}

/** Word of a 401 or a 403. A new load of the page has the browser ask for a principal and its secret. */
export function refusal({ status, message }) {
  const signIn = h('button.button', { onclick: () => location.reload() }, 'Sign in');
  return status === 401
    ? empty('lock', 'You are not signed in', message, h('br'), signIn)
    : empty('lock', 'You may not see this', message);
}

/** What `show` makes of the data of a poll, or word of why there is none. */
export function loaded({ data, error }, show) {
  if (error?.isRefusal) return h('section.card', refusal(error));
  const isNews = error && !connection.error;
  if (data !== undefined) return [isNews && notice('warn', 'This may be out of date. ', error.message), show(data)];
  return h('section.card', error ? empty('warning', 'This could not be loaded', error.message) : spinner('Loading'));
}

export function spinner(text) {
  return h('div.empty.waiting', { role: 'status' }, h('span.spinner'), h('p', `${text}…`));
}

function choiceLinks(choices, current, target) {
  return choices.map((choice) =>
    h(
      'a',
      { key: choice.id, href: target(choice), 'aria-current': choice === current && 'true' },
      choice.label,
      choice.count != null && h('span.count', number(choice.count)),
    ),
  );
}

/** Tabs of `{id, label, count, show}`, and the content of the one that the URL names. */
export function tabs(all, usual) {
  const choices = all.filter(Boolean);
  const current = chosen('tab', choices, usual);
  const links = choiceLinks(choices, current, ({ id }) => href(route.path, { tab: id }));
  return [h('nav.tabs', { 'aria-label': 'Sections' }, links), h('div.stack', { key: current.id }, current.show())];
}

/** A row of `{id, label, count}` that sets a parameter of the URL. */
export function segments(parameter, label, choices, current = chosen(parameter, choices)) {
  return h(
    'nav.segments',
    { 'aria-label': label },
    choiceLinks(choices, current, ({ id }) => hrefWith({ [parameter]: id, page: '' })),
  );
}

/** A drop-down list of `{id, label}` that sets a parameter of the URL. */
export function menu(parameter, label, choices) {
  const onchange = ({ target }) => setQuery({ [parameter]: target.value, page: '' });
  return h(
    'select',
    { 'aria-label': label, value: chosen(parameter, choices).id, onchange },
    choices.map(({ id, label }) => h('option', { key: id, value: id }, label)),
  );
}
