// Keeps a subscription to the master's events, and with it the mirror in cluster.js.

import { apply } from './cluster.js';
import { now, setClock } from './format.js';
import { redraw, redrawSoon } from './frame.js';
import { call } from './http.js';
import { recordReader } from './recordio.js';

/** A browser opens only six connections to one host, so a hidden tab gives its own up after this time. */
const LINGER = 10_000;
const LONGEST_PAUSE = 8;

/** `heard` is the time of the last event, and unset until the first snapshot. `error` is set while the stream is down. */
export const connection = { live: false, heard: undefined, error: undefined };

let current;
let retry;
let linger;
let pause = 0;

export function connect() {
  document.addEventListener('visibilitychange', () => {
    clearTimeout(linger);
    if (document.hidden) linger = setTimeout(() => current?.abort('hidden'), LINGER);
    else if (!connection.error?.isRefusal) subscribe();
  });
  subscribe();
}

/** Subscribes at once, unless a stream is open. */
export async function subscribe() {
  clearTimeout(retry);
  if (current || document.hidden) return;
  current = new AbortController();
  const error = await follow(current).catch((error) => error);
  connection.error = current.signal.reason === 'hidden' ? undefined : explain(error, current.signal);
  connection.live = false;
  current.abort();
  current = undefined;
  pause = Math.min(pause * 2 || 0.5, LONGEST_PAUSE);
  if (!connection.error?.isRefusal) retry = setTimeout(subscribe, pause * 1000 * (0.75 + Math.random() / 2));
  redraw();
}

function explain(error, signal) {
  return signal.aborted ? new Error(`The master at ${location.host} has gone silent.`) : error;
}

async function follow(life) {
  let [heartbeat, watchdog] = [15, undefined];
  const expectMore = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => life.abort(), heartbeat * 2500);
  };
  const read = recordReader((record) => {
    const event = JSON.parse(record);
    apply(event);
    if (event.type !== 'SUBSCRIBED') return redrawSoon();
    [heartbeat, pause] = [event.subscribed.heartbeat_interval_seconds ?? heartbeat, 0];
    Object.assign(connection, { live: true, error: undefined });
    redraw();
  });
  expectMore();
  const response = await call('SUBSCRIBE', undefined, life.signal);
  setClock(response.headers.get('Date'));
  const reader = response.body.getReader();
  for (;;) {
    const { value } = await reader.read().catch(() => ({}));
    if (!value) throw new Error(`The master at ${location.host} has closed the connection.`);
    read(value);
    expectMore();
    if (connection.live) connection.heard = now();
  }
}
