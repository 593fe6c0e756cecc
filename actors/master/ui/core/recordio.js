// RecordIO: a record is its length in decimal, a newline, and that many bytes.

/** Browsers hold no longer string. */
const LONGEST = 500_000_000;

/** A function that takes the chunks of a stream, and gives the text of each whole record to `take`. */
export function recordReader(take) {
  const decoder = new TextDecoder();
  let [length, missing, pieces] = [0, null, []];
  return (chunk) => {
    let at = 0;
    while (at < chunk.length) {
      if (missing === null) {
        const byte = chunk[at++];
        if (byte === 10) [missing, length] = [length, 0];
        else if (byte >= 48 && byte <= 57) length = length * 10 + byte - 48;
        else throw new Error('The event stream is not RecordIO.');
        if (length > LONGEST)
          throw new Error("The cluster's state has more than 500 MB, which is too much for a browser.");
      }
      if (missing === null) continue;
      const piece = chunk.subarray(at, at + missing);
      [at, missing] = [at + piece.length, missing - piece.length];
      pieces.push(decoder.decode(piece, { stream: missing > 0 }));
      if (missing > 0) continue;
      const record = pieces.join('');
      [missing, pieces] = [null, []];
      take(record);
    }
  };
}
