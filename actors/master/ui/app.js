// The web UI's start: which view each URL shows.

import { h, patch } from './core/dom.js';
import { start } from './core/frame.js';
import { followLocation, href, route } from './core/router.js';
import { connect } from './core/stream.js';
import { allAgents, allFrameworks, taskCount } from './core/sums.js';
import { listen } from './parts/keyboard.js';
import { empty, heading } from './parts/layout.js';
import { shell } from './parts/shell.js';
import agent from './views/agent.js';
import agents from './views/agents.js';
import executor from './views/executor.js';
import executors from './views/executors.js';
import framework from './views/framework.js';
import frameworks from './views/frameworks.js';
import hooks from './views/hooks.js';
import maintenance from './views/maintenance.js';
import master from './views/master.js';
import overview from './views/overview.js';
import providers from './views/providers.js';
import reservations from './views/reservations.js';
import role from './views/role.js';
import roles from './views/roles.js';
import task from './views/task.js';
import tasks from './views/tasks.js';

const living = (all) => () => all().filter(({ state }) => state !== 'removed' && state !== 'completed').length;

const SECTIONS = [
  { id: '', label: 'Overview', key: 'o' },
  { id: 'agents', label: 'Agents', key: 'a', count: living(allAgents), group: 'Workload' },
  { id: 'frameworks', label: 'Frameworks', key: 'f', count: living(allFrameworks) },
  { id: 'tasks', label: 'Tasks', key: 't', count: () => taskCount('active') },
  { id: 'executors', label: 'Executors', key: 'e' },
  { id: 'roles', label: 'Roles', key: 'r', group: 'Resources' },
  { id: 'reservations', label: 'Reservations', key: 'v' },
  { id: 'providers', label: 'Providers', key: 'p' },
  { id: 'hooks', label: 'Hooks', key: 'h', group: 'Operation' },
  { id: 'maintenance', label: 'Maintenance', key: 'm' },
  { id: 'master', label: 'Master', key: 's' },
];

/** A path, its view and, unless the path begins with that, its section. The view gets the parts that are `*`. */
const ROUTES = [
  ['', overview],
  ['agents', agents],
  ['agents/*', agent],
  ['frameworks', frameworks],
  ['frameworks/*', framework],
  ['tasks', tasks],
  ['tasks/*/*', task],
  ['executors', executors],
  // These two are Mesos's, and schedulers link to them.
  ['agents/*/frameworks/*/executors/*', executor, 'executors'],
  ['agents/*/frameworks/*/executors/*/browse', (...ids) => executor(...ids, 'files'), 'executors'],
  ['roles', roles],
  ['roles/*', role],
  ['reservations', reservations],
  ['providers', providers],
  ['hooks', hooks],
  ['maintenance', maintenance],
  ['master', master],
].map(([path, view, section = path.split('/')[0]]) => ({ parts: path.split('/').filter(Boolean), view, section }));

function notFound() {
  const back = h('a', { href: href([]) }, 'Go to the overview');
  return [heading({ title: 'No such page' }), h('section.card', empty('search', 'Nothing is at this address', back))];
}

function draw() {
  const { path } = route;
  const fits = ({ parts }) =>
    parts.length === path.length && parts.every((part, at) => part === '*' || part === path[at]);
  const { parts = [], view = notFound, section } = ROUTES.find(fits) ?? {};
  const show = () => view(...path.filter((_, at) => parts[at] === '*'));
  patch(
    document.getElementById('app'),
    shell(
      SECTIONS,
      SECTIONS.find(({ id }) => id === section),
      show,
    ),
  );
}

followLocation();
listen(SECTIONS);
start(draw);
connect();
