// When the page is drawn, and what a view keeps from one drawing to the next.

const kept = new Map();
let used = new Set();
let draw;
let frame;
let timer;
let cost = 0;

/** Calls `drawing` now, after each change, and once a second for the ages that the page shows. */
export function start(drawing) {
  draw = drawing;
  setInterval(redrawSoon, 1000);
  run();
}

/** For what the user has done. */
export function redraw() {
  frame ??= requestAnimationFrame(run);
}

/** For news of the cluster. However fast it comes, drawing takes at most a sixth of the time. */
export function redrawSoon() {
  timer ??= setTimeout(redraw, Math.max(200, cost * 5));
}

function run() {
  clearTimeout(timer);
  [frame, timer, used] = [undefined, undefined, new Set()];
  const began = performance.now();
  draw();
  cost = performance.now() - began;
  for (const [key, { life }] of kept) {
    if (used.has(key)) continue;
    life.abort();
    kept.delete(key);
  }
}

/** What `create(signal)` made, for as long as each drawing asks for `key`. Then the signal aborts. */
export function keep(key, create) {
  used.add(key);
  if (!kept.has(key)) {
    const life = new AbortController();
    kept.set(key, { life, value: create(life.signal) });
  }
  return kept.get(key).value;
}

/**
 * `{data, error}` from `load(signal, data)`, which is called again and again while a visible page asks for `key`.
 * An answer that takes long is asked for less often, which spares a large master. A refusal ends the asking.
 */
export function poll(key, seconds, load) {
  return keep(key, (signal) => {
    const source = { data: undefined, error: undefined };
    const again = async () => {
      if (signal.aborted) return;
      const began = performance.now();
      if (!document.hidden) {
        try {
          source.data = await load(signal, source.data);
          source.error = undefined;
        } catch (error) {
          source.error = error;
          if (error.isRefusal) source.data = undefined;
        }
        if (!signal.aborted) redraw();
        if (source.error?.isRefusal) return;
      }
      setTimeout(again, Math.max(seconds * 1000, Math.min((performance.now() - began) * 4, 30_000)));
    };
    again();
    return source;
  });
}
