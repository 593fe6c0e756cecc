// The hooks of the master or of an agent, with their failures.

import { chosen } from '../core/router.js';
import { sortedSlice } from '../core/select.js';
import { allAgents } from '../core/sums.js';
import { hooks as hookCards } from '../parts/daemon.js';
import { heading, menu } from '../parts/layout.js';

/** The hooks of further agents are on the page of each. */
const LISTED_AGENTS = 200;

export default function hooks() {
  const agents = sortedSlice(
    allAgents().filter(({ state }) => state !== 'removed'),
    ({ order }) => order,
    false,
    0,
    LISTED_AGENTS,
  );
  const daemons = [{ id: '', label: 'On the master' }, ...agents.map(({ id, name }) => ({ id, label: `On ${name}` }))];
  return [
    heading({
      title: 'Hooks',
      about: 'Each sees a task after the one above it.',
      actions: menu('agent', 'Daemon', daemons),
    }),
    hookCards(chosen('agent', daemons).id),
  ];
}
