// What surrounds every view: the navigation, the theme, and the state of the connection.

import { h } from '../core/dom.js';
import { clock, compact } from '../core/format.js';
import { keep, redraw } from '../core/frame.js';
import { href, route } from '../core/router.js';
import { connection, subscribe } from '../core/stream.js';
import { dialog } from './dialog.js';
import { icon } from './icons.js';
import { showKeys } from './keyboard.js';
import { empty, notice, refusal, spinner } from './layout.js';

const THEMES = [
  ['system', "The system's theme"],
  ['light', 'Light theme'],
  ['dark', 'Dark theme'],
];

let drawnPage;

/** `sections` are `{id, label, group, count}`, of which `current` has the view that `show` draws. */
export function shell(sections, current, show) {
  const page = href(route.path);
  const after = (main) => {
    if (drawnPage !== undefined && drawnPage !== page) {
      main.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    drawnPage = page;
  };
  const content = connection.heard ? [lostConnection(), h('div.stack.view', { key: page }, show())] : noConnection();
  return [
    h('button.skip.button', { onclick: () => document.querySelector('main').focus() }, 'Skip to the content'),
    sidebar(sections, current, page),
    h('main.stack', { tabindex: -1, 'data-stale': Boolean(connection.error), after }, content),
    dialog(),
  ];
}

function sidebar(sections, current, page) {
  const menu = keep(`menu ${page}`, () => ({ isOpen: false }));
  const toggle = () => {
    menu.isOpen = !menu.isOpen;
    redraw();
  };
  const item = (section) => [
    section.group && h('h2', section.group),
    h(
      'a',
      { href: href(section.id ? [section.id] : []), 'aria-current': section === current && 'page' },
      icon(section.id || 'overview'),
      section.label,
      connection.heard && section.count && h('span.count', compact(section.count())),
    ),
  ];
  return h(
    'aside.sidebar',
    { 'data-open': menu.isOpen },
    h(
      'div.top',
      h('a.brand', { href: href([]) }, h('img', { src: 'ui/icon.svg', alt: '' }), 'Mesolith'),
      liveness(),
      h(
        'button.button.square',
        { 'aria-label': 'Menu', 'aria-expanded': String(menu.isOpen), onclick: toggle },
        icon('menu'),
      ),
    ),
    h('nav', { 'aria-label': 'Views' }, sections.map(item)),
    h(
      'footer',
      themes(),
      h('button.button.square', { title: 'Keyboard shortcuts', onclick: () => showKeys(sections) }, icon('keyboard')),
    ),
  );
}

function liveness() {
  const [tone, text] = connection.live ? ['good', 'Live'] : connection.error ? ['bad', 'Offline'] : ['warn', 'Waiting'];
  return h('span.badge', { role: 'status', 'data-tone': tone }, text);
}

function themes() {
  const { dataset } = document.documentElement;
  const choose = (theme) => {
    dataset.theme = theme;
    redraw();
    localStorage.setItem('mesolith.theme', theme);
  };
  const button = ([theme, title]) =>
    h('button', { title, 'aria-pressed': String(dataset.theme === theme), onclick: () => choose(theme) }, icon(theme));
  return h('div.segments', { role: 'group', 'aria-label': 'Theme' }, THEMES.map(button));
}

function remedy() {
  const isElsewhere = connection.error.status === 307;
  return isElsewhere
    ? h('a.button', { href: `redirect${location.hash}` }, 'Go to the leader')
    : h('button.button', { onclick: subscribe }, connection.error.status === 401 ? 'Sign in' : 'Try now');
}

function lostConnection() {
  const { error, heard } = connection;
  const outlook = error?.isRefusal ? '' : ' Trying again…';
  return (
    error &&
    h(
      'div.banner',
      { role: 'alert' },
      notice(
        'bad',
        h('span', h('b', error.message), ` This is the cluster as of ${clock(heard)}.${outlook}`),
        remedy(),
      ),
    )
  );
}

function noConnection() {
  const { error } = connection;
  if (!error) return spinner('Reading the state of the cluster');
  if (error.isRefusal) return h('section.card', { role: 'alert' }, refusal(error));
  return h(
    'section.card',
    { role: 'alert' },
    empty('warning', 'No connection to the cluster', error.message, ' Trying again…', h('br'), remedy()),
  );
}
