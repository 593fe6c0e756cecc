// One page of a sorted list, in time that grows no faster than the list.

/** What `slice(from, to)` would give after a stable sort by `key`. Keys are all numbers or all strings. */
export function sortedSlice(rows, key, descending, from, to) {
  const [keys, sign] = [rows.map(key), descending ? -1 : 1];
  const compare = (a, b) => (keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : a - b);
  const order = new Uint32Array(rows.length).map((_, index) => index);
  split(order, 0, from, compare);
  split(order, from, to, compare);
  return Array.from(order.subarray(from, to).sort(compare), (index) => rows[index]);
}

/** Rearranges `order` from `low` on, so that nothing before `at` is greater than anything after. */
function split(order, low, at, compare) {
  let high = order.length - 1;
  while (low < at && at <= high) {
    const pivot = order[low + Math.floor(Math.random() * (high - low + 1))];
    let [left, right] = [low, high];
    while (left <= right) {
      while (compare(order[left], pivot) < 0) left += 1;
      while (compare(order[right], pivot) > 0) right -= 1;
      if (left > right) break;
      const moved = order[left];
      order[left++] = order[right];
      order[right--] = moved;
    }
    if (at <= right) high = right;
    else low = left;
  }
}
