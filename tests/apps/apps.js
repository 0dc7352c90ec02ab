// The applications by name. Each is started when a test first asks for it.

import { startDjango } from './django.js';
import { startJupyter } from './jupyter.js';
import { startLibraries } from './libraries.js';

const STARTERS = {
  Django: startDjango,
  JupyterLab: startJupyter,
  TinyMCE: startLibraries,
  Shoelace: startLibraries,
  MUI: startLibraries,
};

/**
 * Returns a function that resolves with the application of a name. They all end with the test `t`.
 */
export function applications(t) {
  const started = new Map();
  return (name) => {
    const start = STARTERS[name];
    if (!started.has(start)) started.set(start, start(t));
    return started.get(start);
  };
}
