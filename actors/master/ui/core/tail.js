// Follows the end of a file through `/files/read`, and keeps its last lines as plain text.

import { get, url, via } from './http.js';

/** In bytes: how far back it starts, and the most that one step reads before it skips ahead. */
const BACK = 64 * 1024;
const STEP = 256 * 1024;
/** In characters. */
const KEPT = 256 * 1024;
const LONGEST_LINE = 16 * 1024;
const BLOCKS = 500;

/** Colours, cursor movements and window titles are dropped, and a carriage return starts its line over. */
export function plain(text) {
  const bare = text.replace(/\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[()].)/g, '');
  const lines = bare.split('\n').map((line) => line.split('\r').findLast(Boolean) ?? '');
  return lines.join('\n').replace(/[\x00-\x08\x0b-\x1f\x7f]/g, '\ufffd');
}

export class Tail {
  /** `{key, text}`, or `{key, skipped}` for bytes that are not shown. */
  blocks = [];
  /** The line that has not ended yet. */
  rest = '';
  size = 0;
  #offset = 0;
  #keys = 0;
  #decoder = new TextDecoder();

  constructor(agentId, path) {
    this.read = (query, signal) => get(url(via(agentId, 'files/read'), { path, ...query }), signal);
  }

  async advance(signal) {
    this.size = (await this.read({}, signal)).offset;
    if (this.size < this.#offset) [this.blocks, this.rest, this.#offset] = [[], '', 0];
    const skips = this.size - this.#offset > (this.#offset ? STEP : BACK);
    const offset = skips ? this.size - BACK : this.#offset;
    if (offset === this.size) return this;
    const { data } = await this.read({ offset, length: this.size - offset, encoding: 'base64' }, signal);
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    const start = skips ? bytes.indexOf(10) + 1 : 0;
    if (skips) {
      this.#push({ skipped: offset + start - this.#offset });
      [this.rest, this.#decoder] = ['', new TextDecoder()];
    }
    this.#offset = offset + bytes.length;
    this.#add(this.#decoder.decode(bytes.subarray(start), { stream: true }));
    return this;
  }

  #add(more) {
    const text = this.rest + more;
    const lineEnd = text.lastIndexOf('\n') + 1;
    const end = text.length - lineEnd > LONGEST_LINE ? text.length : lineEnd;
    this.rest = text.slice(end);
    if (end) this.#push({ text: plain(text.slice(0, end)) });
  }

  #push(block) {
    this.blocks.push({ key: this.#keys++, ...block });
    let length = this.blocks.reduce((sum, { text = '' }) => sum + text.length, 0);
    while (this.blocks.length > BLOCKS || (length > KEPT && this.blocks.length > 1)) {
      length -= this.blocks.shift().text?.length ?? 0;
    }
  }
}
