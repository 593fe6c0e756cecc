// The URL's fragment, `#/tasks/FRAMEWORK/TASK?tab=files`, says all about what the page shows.

import { redraw } from './frame.js';

export const route = { path: [], query: new URLSearchParams() };

function read() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  route.path = path.split('/').filter(Boolean).map(decode);
  route.query = new URLSearchParams(query);
  redraw();
}

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function followLocation() {
  addEventListener('hashchange', read);
  read();
}

/** The link to a view. Empty parameters are left out. */
export function href(path, query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${path.map(encodeURIComponent).join('/')}${text && `?${text}`}`;
}

/** The link to this view with some parameters changed. */
export function hrefWith(changes) {
  return href(route.path, { ...Object.fromEntries(route.query), ...changes });
}

/** Changes parameters without a step in the browser's history. */
export function setQuery(changes) {
  history.replaceState(null, '', hrefWith(changes));
  read();
}

/** The one of `choices` whose `id` the parameter names, or else `usual`, or else the first. */
export function chosen(parameter, choices, usual) {
  const named = (wanted) => choices.find(({ id }) => id === wanted);
  return named(route.query.get(parameter)) ?? named(usual) ?? choices[0];
}
