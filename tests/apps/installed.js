// Finds what tests/apps/install has installed, and runs its servers.
//
// An application is started by a function of the test `t`, with which it ends. That resolves with:
//   url       its address, without a closing slash
//   reset()   puts its data back as they were at the start; no browser may have it open meanwhile
//   data()    reads its own data, and not through a browser

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

import { eventually } from '../harness/fleet.js';

const CACHE = resolve(process.env.CARGO_TARGET_DIR ?? 'target', 'apps');

/** A file of this folder. */
export const ours = (path) => fileURLToPath(new URL(path, import.meta.url));

export function installed(part, ...path) {
  assert(
    existsSync(join(CACHE, part, 'installed')),
    `${part} is not installed; run tests/apps/install ${part}`,
  );
  return join(CACHE, part, ...path);
}

/**
 * Runs a server in a new folder, which is also its home, and waits until it has printed its
 * address.
 */
export async function serve(t, program, args) {
  const folder = mkdtempSync(join(process.env.DROVER_SCRATCH ?? tmpdir(), 'drover-app-'));
  // Python's compiled files are kept for the next run, and out of the source.
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    PYTHONPYCACHEPREFIX: join(CACHE, 'compiled'),
  };
  const child = spawn(program, args, { cwd: folder, env, stdio: ['ignore', 'pipe', 'pipe'] });
  t.after(async () => {
    if (child.kill()) await once(child, 'exit');
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const url = await eventually(`${program} has printed its address`, () => {
    assert.equal(child.exitCode, null, output);
    return output.match(/http:\/\/127\.0\.0\.1:[1-9]\d*(?=\D)/)?.[0];
  });
  return { url, folder };
}
