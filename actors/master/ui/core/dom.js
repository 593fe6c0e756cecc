// Views describe elements with `h`, and `patch` changes the page to match, which keeps focus, selection and scrolling.
// A string only ever becomes a text node or the value of an attribute, so nothing here can turn text into markup.

const SVG = new Set(['svg', 'path']);

/**
 * `h('a.button', {href}, ...children)`; the properties may be left out. Beside attributes, they are `key` (tells
 * siblings apart), `style` (an object), `on…` (handlers), `value`, and `after` (gets the element once it is up to date).
 */
export function h(selector, ...children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Description(selector, props, children);
}

class Description {
  constructor(selector, props, children) {
    Object.assign(this, { selector, props, children });
  }
}

/** Makes `children` the content of `parent`. Lists are flattened, and null, undefined and false are left out. */
export function patch(parent, ...children) {
  const [focused, hooks] = [document.activeElement, []];
  patchChildren(parent, children, hooks);
  // An element that moves among its siblings loses the focus.
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  hooks.forEach((hook) => hook());
}

function patchChildren(parent, children, hooks) {
  const wanted = new Map();
  const seen = new Map();
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false) continue;
    const kind = child instanceof Description ? `${child.selector} ${child.props.key ?? ''}` : '';
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    wanted.set(`${seen.get(kind)} ${kind}`, child);
  }
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(node.place)) kept.set(node.place, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [place, child] of wanted) {
    const node = kept.get(place) ?? Object.assign(create(child), { place });
    if (child instanceof Description) update(node, child, hooks);
    else if (node.data !== String(child)) node.data = String(child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(child) {
  if (!(child instanceof Description)) return document.createTextNode('');
  const [tag, ...classes] = child.selector.split('.');
  const element = SVG.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return element;
}

function update(element, { props, children }, hooks) {
  const old = element.props ?? {};
  element.props = props;
  patchChildren(element, children, hooks);
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (name === 'key') continue;
    if (name === 'after') hooks.push(() => value?.(element));
    else if (name === 'style') Object.entries(value ?? {}).forEach(([key, own]) => element.style.setProperty(key, own));
    else if (name.startsWith('on')) element[name] = value;
    else if (name === 'value') element.value === value || (element.value = value);
    else if (value === old[name]) continue;
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}
