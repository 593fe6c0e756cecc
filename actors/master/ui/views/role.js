// One role, with the roles beneath it.

import { cluster } from '../core/cluster.js';
import { h } from '../core/dom.js';
import { counted, number, percent } from '../core/format.js';
import { dominant } from '../core/resources.js';
import { chosen } from '../core/router.js';
import { allTasks, capacity } from '../core/sums.js';
import { explanation } from '../parts/explanation.js';
import { card, empty, heading, loaded, menu, missing, tabs } from '../parts/layout.js';
import { legend, usageTiles } from '../parts/meter.js';
import { link } from '../parts/values.js';
import { reservationList } from './reservations.js';
import { QUOTA_LEGEND, quotaMeter, quotaNames, watchRoles } from './roles.js';
import { taskList } from './tasks.js';

export default function role(name) {
  return loaded(watchRoles(), (roles) => {
    const own = roles.find((role) => role.name === name);
    if (!own) return missing('role', name, 'A role exists only while something uses it.');
    const isWithin = (other) => other === name || Boolean(other?.startsWith(`${name}/`));
    const tasks = allTasks().filter((task) => isWithin(task.role));
    const share = percent(dominant(own.resources, capacity()).share);
    const about = `A share of ${share}, the weight ${number(own.weight)}, and ${counted(own.frameworks.length, 'framework')}.`;
    const quota = quotaNames(own).map((resource) => quotaMeter(own, resource));
    return [
      heading({ title: name, trail: [link(['roles'], 'Roles')], about }),
      usageTiles({ used: own.allocated, offered: own.offered }, capacity()),
      quota.length > 0 && card(['Quota', legend([['used', 'Consumed'], ...QUOTA_LEGEND])], h('div.body.meters', quota)),
      tabs([
        { id: 'offers', label: 'Why no offers?', show: () => offers(own) },
        { id: 'tasks', label: 'Tasks', count: tasks.length, show: () => taskList(tasks, 'Role') },
        { id: 'reservations', label: 'Reservations', show: () => reservationList(isWithin) },
      ]),
    ];
  });
}

function offers({ name, frameworks }) {
  const subscribed = frameworks.map((id) => cluster.frameworks.get(id)).filter((own) => own?.roles.includes(name));
  if (subscribed.length === 0)
    return h('section.card', empty('frameworks', 'No framework has this role', 'So nobody is offered anything in it.'));
  const choices = subscribed.map((own) => ({ id: own.id, label: `For ${own.name}` }));
  return [
    h('div.actions', menu('framework', 'Framework', choices)),
    explanation(chosen('framework', choices).id, name),
  ];
}
