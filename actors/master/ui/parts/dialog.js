// The one modal dialog, and the buttons that ask through it before they change the cluster.

import { h } from '../core/dom.js';
import { redraw } from '../core/frame.js';
import { notice } from './layout.js';

let current;

/** Opens `{title, text}`. With `verb` and `act`, it has a button that calls `act`, and shows what that throws. */
export function open(content) {
  current = content && { ...content };
  redraw();
}

/** A button for an action that needs a second look. `danger` marks one that cannot be undone. */
export function action(verb, { title, text, danger, act }) {
  const onclick = () => open({ title, text, verb, danger, act });
  return h('button.button', { key: verb, 'data-danger': danger, onclick }, verb);
}

async function confirm(own, element) {
  if (own.busy) return;
  own.busy = true;
  redraw();
  try {
    await own.act();
    element.close();
  } catch (error) {
    Object.assign(own, { busy: false, error });
    redraw();
  }
}

export function dialog() {
  const own = current;
  if (!own) return null;
  const after = (element) => {
    if (!own.shown) element.showModal();
    own.shown = true;
  };
  const around = ({ target }) => target.closest('dialog');
  const onclose = ({ target }) => own === current && !target.open && open(undefined);
  return h(
    'dialog',
    { after, onclose, 'aria-labelledby': 'dialog-title' },
    h('h2', { id: 'dialog-title' }, own.title),
    h('div.text', own.text),
    own.error && h('div', { role: 'alert' }, notice('bad', own.error.message)),
    h(
      'div.actions',
      h('button.button', { onclick: (event) => around(event).close() }, own.act ? 'Cancel' : 'Close'),
      own.act &&
        h(
          'button.button.primary',
          {
            'data-danger': own.danger,
            'aria-busy': own.busy && 'true',
            onclick: (event) => confirm(own, around(event)),
          },
          own.verb,
        ),
    ),
  );
}
