// Line icons on a grid of 24.

import { h } from '../core/dom.js';

const RING = 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z';

const PATHS = {
  overview: 'M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z',
  agents: 'M4 4h16v6H4zM4 14h16v6H4zM7.5 7h.01M7.5 17h.01',
  frameworks: 'm12 3 9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5',
  tasks: 'm3 6 2 2 3-4M12 6h9M3 14l2 2 3-4M12 13h9M12 20h9M5 20h1',
  executors: 'M3 12h4l3-8 4 16 3-8h4',
  roles: `${RING}M12 3v9l7 5.5M12 12H3`,
  reservations: 'M6 3h12v18l-6-4.5L6 21z',
  providers: 'm12 3 8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9',
  hooks: 'M13 2 4 14h7l-1 8 10-12h-7z',
  maintenance: 'M4 5h16v16H4zM4 10h16M8 3v4M16 3v4M8 14h3',
  master: 'm3 7 5 5 4-7 4 7 5-5-2 12H5z',
  search: 'M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l5 5',
  warning: 'M12 4 2 20h20zM12 10v4M12 17h.01',
  lock: 'M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4',
  check: `${RING}M8 12l3 3 5-6`,
  folder: 'M3 5h6l2 3h10v11H3z',
  file: 'M6 3h8l5 5v13H6zM14 3v5h5',
  download: 'M12 4v11M7 11l5 5 5-5M5 20h14',
  menu: 'M4 6h16M4 12h16M4 18h16',
  keyboard: 'M2 6h20v12H2zM6 10h.01M10 10h.01M14 10h.01M18 10h.01M8 14h8',
  system: 'M3 4h18v12H3zM8 20h8M12 16v4',
  light:
    'M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5 19 19M5 19l1.5-1.5M17.5 6.5 19 5',
  dark: 'M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z',
  left: 'm15 6-6 6 6 6',
  right: 'm9 6 6 6-6 6',
  down: 'M12 5v14M6 13l6 6 6-6',
};

export function icon(name) {
  return h('svg.icon', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, h('path', { d: PATHS[name] }));
}
