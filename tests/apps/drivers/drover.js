// The driver of ../driver.js for Drover: a relay, a device, and one `drover browser … batch` for
// all its jobs.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';

import { BIN, Fleet } from '../../harness/fleet.js';
import { DESK } from '../../harness/person.js';
import { STEP_MS } from '../driver.js';

export async function startDrover(t) {
  const fleet = await Fleet.start(t, [], ['lab-1']);
  const words = ['--json', 'browser', 'lab-1', '--via', 'relay', 'batch', '--keep-going'];
  const cli = spawn(join(BIN, 'drover'), words, {
    ...fleet.options('home'),
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  fleet.processes.set('batch', cli);
  const replies = createInterface({ input: cli.stdout })[Symbol.asyncIterator]();

  /** Resolves with the job's result, whatever its outcome. */
  async function attempt(method, params) {
    cli.stdin.write(`${JSON.stringify({ method, params })}\n`);
    const { value: line } = await replies.next();
    const result = line && JSON.parse(line).results?.[0];
    assert(result, `${method} ${JSON.stringify(params)} did not run: ${line}`);
    return result;
  }

  /** Resolves with the value of a job, which must succeed. */
  async function call(method, params) {
    const { outcome, value, error } = await attempt(method, params);
    assert(
      outcome === 'succeeded',
      `${method} ${JSON.stringify(params)}: ${outcome}: ${JSON.stringify(error)}`,
    );
    return value;
  }

  const act = (method, { selector, nth }, params) =>
    call(method, { selector, nth, timeout: STEP_MS, ...params });
  await call('resize-viewport', DESK);
  return {
    name: 'Drover',
    fleet,
    attempt,
    call,
    go: (url) => call('navigate', { url, timeout: STEP_MS }),
    click: (target) => act('click', target),
    fill: (target, value) => act('fill', target, { value }),
    choose: (target, value) => act('select-option', target, { value }),
    setDate: (target, value) => act('fill', target, { value }),
    tick: (target, on) => act(on ? 'check' : 'uncheck', target),
    upload: (target, path) =>
      act('set-input-files', target, {
        files: [{ name: basename(path), data: readFileSync(path, 'base64') }],
      }),
    type: (text) => call('type', { text, delay: 0 }),
    press: (key) => call('press-key', { key }),
    see: (target) => act('wait-for-element', target),
    miss: (target) => assert.rejects(act('click', target, { timeout: 300 }), /ELEMENT_NOT_FOUND/),
  };
}
