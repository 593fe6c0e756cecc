// Numbers, times and enum names as people read them. Times are seconds since the epoch.

const PLAIN = new Intl.NumberFormat('en-US', { maximumFractionDigits: 3 });
const ROUGH = new Intl.NumberFormat('en-US', { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });
const CLOCK = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' };
const TIME = new Intl.DateTimeFormat('en-US', CLOCK);
const DATE = new Intl.DateTimeFormat('en-US', { year: 'numeric', month: 'short', day: 'numeric', ...CLOCK });
const SPANS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
];
const SIZES = ['B', 'KB', 'MB', 'GB', 'TB', 'PB', 'EB'];
const words = new Map();

let skew = 0;

/** Takes the master's time from a `Date` header, if the browser's clock is off by more than that header can be. */
export function setClock(header) {
  const difference = (Date.parse(header) - Date.now()) / 1000;
  skew = Math.abs(difference) > 5 ? difference : 0;
}

export function now() {
  return Date.now() / 1000 + skew;
}

/** A TimeInfo or DurationInfo. */
export function seconds(info) {
  return info && info.nanoseconds / 1e9;
}

export function number(value) {
  return PLAIN.format(value);
}

/** Three digits, for an axis. */
export function compact(value) {
  const size = Math.abs(value);
  return size >= 1e15 || (size > 0 && size < 0.001) ? value.toExponential(1) : COMPACT.format(value);
}

export function percent(fraction) {
  return `${fraction > 0 && fraction < 0.1 ? ROUGH.format(fraction * 100) : Math.round(fraction * 100)}%`;
}

export function bytes(count) {
  const power = Math.max(0, Math.min(Math.floor(Math.log2(count) / 10), SIZES.length - 1));
  return `${ROUGH.format(count / 1024 ** power)} ${SIZES[power]}`;
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** In its two largest units: `3h 20m`. */
export function duration(span) {
  if (span < 1) return span < 0.001 ? '0s' : `${Math.floor(span * 1000)}ms`;
  const at = SPANS.findIndex(([, size]) => span >= size);
  const [[unit, size], smaller] = SPANS.slice(at);
  const rest = smaller && Math.floor((span % size) / smaller[1]);
  return `${Math.floor(span / size)}${unit}${rest ? ` ${rest}${smaller[0]}` : ''}`;
}

export function relative(time) {
  const span = now() - time;
  if (Math.abs(span) < 2) return 'just now';
  return span > 0 ? `${duration(span).split(' ')[0]} ago` : `in ${duration(-span)}`;
}

// An executor can report any number as a time.
const formatted = (format, time) => (Math.abs(time) < 8e12 ? format.format(time * 1000) : String(time));

export function clock(time) {
  return formatted(TIME, time);
}

export function date(time) {
  return formatted(DATE, time);
}

/** `TASK_GONE_BY_OPERATOR` as `gone by operator`. */
export function word(name) {
  if (!words.has(name))
    words.set(
      name,
      name
        .replace(/^(TASK|REASON|SOURCE|OPERATION)_/, '')
        .replaceAll('_', ' ')
        .toLowerCase(),
    );
  return words.get(name);
}

export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Sorts `task-9` before `task-10`. */
export function naturalKey(text) {
  return text.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, '0'));
}

/** The ids of agents and frameworks share a long beginning, and differ at the end. */
export function shortId(id) {
  return id.replace(/^([0-9a-f]{4})[0-9a-f-]{32}(-.+)$/, '$1…$2');
}
