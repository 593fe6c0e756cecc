// Keys that work on every page.

import { h } from '../core/dom.js';
import { href } from '../core/router.js';
import { open } from './dialog.js';

const STEPS = new Map([
  ['j', 1],
  ['k', -1],
  ['ArrowDown', 1],
  ['ArrowUp', -1],
]);
const TURNS = new Map([
  ['[', 'prev'],
  [']', 'next'],
]);

/** `sections` are `{id, label, key}`: `g` and then the key goes there. */
export function listen(sections) {
  let previous;
  addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
    const isTyping = event.target.matches('input, select');
    const section = previous === 'g' && !isTyping && sections.find(({ key }) => key === event.key);
    previous = isTyping ? undefined : event.key;
    if (section) location.hash = href(section.id ? [section.id] : []);
    else if (!(isTyping ? inField(event) : onPage(event, sections))) return;
    event.preventDefault();
  });
}

function inField({ key, target, isComposing }) {
  if (target.type !== 'search' || isComposing) return false;
  if (key === 'Escape' && !target.value) target.blur();
  return (key === 'ArrowDown' || key === 'Enter') && stepRow(target, 1);
}

function onPage({ key, target }, sections) {
  if (key === '?') showKeys(sections);
  else if (key === '/') document.querySelector('input[type=search]')?.focus();
  else if (TURNS.has(key)) document.querySelector(`a[rel=${TURNS.get(key)}]`)?.click();
  // Outside a table the arrows scroll, as ever.
  else return STEPS.has(key) && (key.length === 1 || target.closest('tbody')) && stepRow(target, STEPS.get(key));
  return true;
}

function stepRow(from, step) {
  const rows = [...document.querySelectorAll('main tbody tr:has(a)')];
  const link = rows[rows.indexOf(from.closest('tr')) + step]?.querySelector('a');
  link?.focus();
  return Boolean(link);
}

export function showKeys(sections) {
  const keys = [
    ['Search', '/'],
    ['Next, previous row', 'j', 'k'],
    ['Previous, next page', '[', ']'],
    ...sections.map(({ label, key }) => [label, 'g', key]),
  ];
  const row = ([label, ...own]) =>
    h(
      'div',
      h('dt', label),
      h(
        'dd',
        own.map((key) => h('kbd', key)),
      ),
    );
  open({ title: 'Keyboard shortcuts', text: h('dl.keys', keys.map(row)) });
}
