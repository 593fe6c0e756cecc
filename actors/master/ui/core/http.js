// Requests to the master. Paths are relative, so the UI also works beneath a proxy's prefix.

import { poll } from './frame.js';

const PATIENCE = 60_000;

/**
 * A request that failed. Its `status` is 0 without an answer, and 307 if another master leads. One that `isRefusal` is
 * not repeated unasked: each 401 opens the browser's prompt again, and each 403 is a line in the master's log.
 */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    this.isRefusal = status === 401 || status === 403;
  }
}

export async function send(path, options) {
  // Unlike the document's own URL, `location` holds no password, with which `fetch` would refuse to work.
  const target = new URL(path, location.origin + location.pathname);
  const response = await fetch(target, { redirect: 'manual', cache: 'no-store', ...options }).catch(() => {
    throw new Failure(0, `The master at ${location.host} does not answer.`);
  });
  if (response.type === 'opaqueredirect') throw new Failure(307, 'Another master is the leader.');
  if (response.ok) return response;
  if (response.status === 401) throw new Failure(401, 'The master asks for a principal and its secret.');
  const text = (await response.text()).trim().slice(0, 1000);
  if (response.status === 403 && text) throw new Failure(403, text.replace(/^./, (first) => first.toUpperCase()));
  throw new Failure(response.status, text || `The master answered with the status ${response.status}.`);
}

function bounded(signal) {
  return AbortSignal.any([AbortSignal.timeout(PATIENCE), ...(signal ? [signal] : [])]);
}

export function url(path, query) {
  return `${path}?${new URLSearchParams(query)}`;
}

/** The path under which the master relays a page of an agent, or without an agent, serves its own. */
export function via(agentId, path) {
  return agentId ? `agents/${encodeURIComponent(agentId)}/${path}` : path;
}

export async function get(path, signal) {
  return (await send(path, { signal: bounded(signal) })).json();
}

export function postForm(path, fields) {
  return send(path, { method: 'POST', body: new URLSearchParams(fields), signal: bounded() });
}

/** A call of the operator API. */
export function call(type, payload, signal = bounded()) {
  const headers = { 'Content-Type': 'application/json', Accept: 'application/json' };
  const body = JSON.stringify({ type, [type.toLowerCase()]: payload });
  return send('api/v1', { method: 'POST', headers, body, signal });
}

/** Polls a JSON page. `shape` turns each answer into the source's data. */
export function watch(path, seconds, shape = (page) => page) {
  return poll(path, seconds, async (signal) => shape(await get(path, signal)));
}

/** Polls a GET call of the operator API. */
export function watchCall(type, seconds, shape = (page) => page) {
  return poll(type, seconds, async (signal) => {
    const response = await call(type, undefined, bounded(signal));
    return shape((await response.json())[type.toLowerCase()] ?? {});
  });
}
