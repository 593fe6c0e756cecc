// Runs in the page. It tries the modules that keep state on seeded input, and leaves 100,000 tasks in the mirror.
(async () => {
  const modules = ['cluster', 'dom', 'frame', 'recordio', 'select', 'tail'].map(
    (name) => import(`/ui/core/${name}.js`),
  );
  const { apply, cluster, h, patch, plain, recordReader, redraw, sortedSlice } = Object.assign(
    {},
    ...(await Promise.all(modules)),
  );

  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
  const same = (what, ...both) => {
    const [got, wanted] = both.map((own) => JSON.stringify(own));
    if (got !== wanted) throw new Error(`${what}: got ${got}, wanted ${wanted}`);
  };
  const encode = (text) => new TextEncoder().encode(text);

  for (let round = 0; round < 300; round++) {
    const records = times(below(6), () => times(below(30), () => ['a', '\n', '7', 'é', '🪨'][below(5)]).join(''));
    const [bytes, got] = [encode(records.map((own) => `${encode(own).length}\n${own}`).join('')), []];
    const read = recordReader((record) => got.push(record));
    for (let at = 0; at < bytes.length; ) read(bytes.subarray(at, (at += below(9))));
    same('records, however they are cut', got, records);
  }
  for (const [input, complaint] of [
    ['{"type"', 'not RecordIO'],
    ['9999999999', 'too much'],
  ]) {
    const fault = await (async () => recordReader(() => {})(encode(input)))().catch(String);
    same(`the refusal of ${input}`, fault?.includes(complaint), true);
  }

  for (let round = 0; round < 500; round++) {
    const rows = times(below(60), (index) => ({ index, key: below(12) }));
    const [from, sign] = [below(60), below(2) ? 1 : -1];
    const to = from + below(20);
    const wanted = rows.toSorted((one, other) => sign * (one.key - other.key)).slice(from, to);
    same(
      'a page of a sorted list',
      sortedSlice(rows, ({ key }) => key, sign < 0, from, to),
      wanted,
    );
  }

  const tree = (depth) =>
    times(below(5), () => {
      const props = { key: below(3), title: below(2) ? `t${below(3)}` : null };
      return depth && below(3) ? h(['p', 'b.x'][below(2)], props, tree(depth - 1)) : [null, `<i>${below(9)}`][below(2)];
    });
  const patched = document.createElement('div');
  for (let round = 0; round < 300; round++) {
    const [fresh, children] = [document.createElement('div'), tree(3)];
    [patched, fresh].forEach((element) => patch(element, children));
    same('a patched element is like a new one', [patched.isEqualNode(fresh), patched.querySelector('i')], [true, null]);
  }

  same('plain output', plain('\x1b[1;31mred\x1b[0m\r\n10%\r99%\n\x1b]0;title\x07\0'), 'red\n99%\n\ufffd');

  const ids = (index) => ({
    task_id: { value: `task-${index}` },
    framework_id: { value: 'f' },
    agent_id: { value: 'a' },
  });
  const task = (index) => ({ ...ids(index), name: '', state: 'TASK_RUNNING' });
  const update = (index, state) =>
    apply({
      type: 'TASK_UPDATED',
      task_updated: { ...ids(index), state, status: { ...ids(index), state, timestamp: 1e9 + index } },
    });
  const snapshot = () =>
    apply({ type: 'SUBSCRIBED', subscribed: { get_state: { get_tasks: { tasks: times(100_000, task) } } } });
  snapshot();
  times(99_999, (index) => update(index + 1, 'TASK_FINISHED'));
  const kept = [0, 1, 99_999].map((index) => cluster.tasks.has(`f/task-${index}`));
  same('the oldest ended tasks are forgotten', [cluster.tasks.size <= 55_001, kept], [true, [true, false, true]]);
  apply({ type: 'TASK_ADDED', task_added: { task: task(99_999) } });
  same('a task replaces the last of its id', cluster.tasks.get('f/task-99999').statuses, []);
  snapshot();
  times(10_000, (index) => update(index * 10, 'TASK_FAILED'));
  redraw();
})();
