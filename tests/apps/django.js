// Django's admin, for a small library. Its data are the rows of its database and the files that
// were uploaded.

import { execFile } from 'node:child_process';
import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

import { PASSWORD } from '../harness/fleet.js';
import { installed, ours, serve } from './installed.js';

export async function startDjango(t) {
  const python = installed('django', 'bin/python');
  const { url, folder } = await serve(t, python, [ours('django/serve.py'), PASSWORD]);
  return {
    url,
    reset() {
      // Django opens the database anew for each request.
      copyFileSync(join(folder, 'fresh.db'), join(folder, 'library.db'));
      rmSync(join(folder, 'media'), { recursive: true, force: true });
    },
    async data() {
      const { stdout } = await promisify(execFile)(python, [ours('django/read.py')], {
        cwd: folder,
      });
      return JSON.parse(stdout);
    },
  };
}
