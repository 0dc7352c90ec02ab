// Small disks, snapshots, boots, damaged journals and clocks that can be stepped. None of it
// touches the machine itself.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import {
  appendFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';

/** @typedef {import('./fleet.js').Fleet} Fleet */

// The disk lasts as long as this process, and is reached through /proc.
const DISK = [
  'unshare',
  '--map-root-user',
  '--mount',
  'sh',
  '-c',
  'mount -t tmpfs -o size=$0 none $1 && echo "{}" && exec sleep infinity',
];
const GENERATION_AT = 20;

/**
 * Gives a home a disk of its own. `inside` goes before a command that is to see it, and `path`
 * leads there from outside.
 * @param {Fleet} fleet
 * @param {string} home
 * @param {string} size
 */
export async function smallDisk(fleet, home, size) {
  mkdirSync(fleet.path(home));
  await fleet.launch(`disk of ${home}`, home, [...DISK, size, home]);
  const { pid } = fleet.processes.get(`disk of ${home}`);
  const path = `/proc/${pid}/root${fleet.path(home)}`;
  return {
    inside: [
      'nsenter',
      '--target',
      String(pid),
      '--user',
      '--mount',
      '--preserve-credentials',
      `--wd=${fleet.dir}`,
    ],
    path,
    fill() {
      try {
        for (;;) appendFileSync(`${path}/filler`, Buffer.alloc(1 << 22));
      } catch (error) {
        if (error.code !== 'ENOSPC') throw error;
      }
    },
    free: () => rmSync(`${path}/filler`),
  };
}

/**
 * The part of a machine's memory that outlives a process. `words` go before a command, and `boot`
 * wipes it.
 * @param {Fleet} fleet
 * @param {string} name
 */
export function machineMemory(fleet, name) {
  const folder = fleet.path(`${name}.memory`);
  const boot = () => {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
  };
  boot();
  return { words: ['env', `RUNTIME_DIRECTORY=${folder}`], boot };
}

/**
 * Copies a folder, and returns what puts it back. A file that is still there keeps its inode, as on
 * a real disk.
 * @param {Fleet} fleet
 * @param {string} folder
 */
export function snapshot(fleet, folder) {
  const copy = fleet.path(`snapshot-${crypto.randomUUID()}`);
  // A file that a running process removes meanwhile makes cp complain, and is rightly left out.
  spawnSync('cp', ['-a', folder, copy]);
  const kept = new Set(readdirSync(copy, { recursive: true }));
  return () => {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (entry.isFile() && kept.has(entry.name)) continue;
      // A change's worker outlives its agent, and could write to a folder while that is being
      // emptied.
      renameSync(`${folder}/${entry.name}`, `${folder}/discarded`);
      rmSync(`${folder}/discarded`, { recursive: true });
    }
    const { status, stderr } = spawnSync('cp', ['-a', `${copy}/.`, folder], { encoding: 'utf8' });
    assert.equal(status, 0, stderr);
    rmSync(copy, { recursive: true });
  };
}

/**
 * Flips a bit in a stopped node's journal, or cuts it. `choose` is given the newer file and returns
 * the offset.
 * @param {string} folder
 * @param {'flip' | 'cut'} how
 * @param {(bytes: Buffer) => number} choose
 */
export function damageJournal(folder, how, choose) {
  const files = ['journal.0', 'journal.1'].map((name) => ({
    path: `${folder}/${name}`,
    bytes: readFileSync(`${folder}/${name}`),
  }));
  const [first, second] = files.map(({ bytes }) => bytes.readBigUInt64BE(GENERATION_AT));
  const { path, bytes } = files[first > second ? 0 : 1];
  const at = choose(bytes);
  assert(at >= 0, 'the journal lacks the record that was to be damaged');
  bytes[at] ^= 1;
  writeFileSync(path, how === 'cut' ? bytes.subarray(0, at) : bytes);
}

/**
 * A wall clock for the processes that are started after `words`. They see a step within two
 * seconds.
 * @param {Fleet} fleet
 * @param {string} name
 */
export function fakeClock(fleet, name) {
  assert.equal(
    spawnSync('faketime', ['-f', '+0', 'true']).status,
    0,
    'this test needs faketime; run ./tests/run',
  );
  const file = fleet.path(`${name}.clock`);
  /** @param {number} seconds from the true time */
  const set = (seconds) => {
    writeFileSync(`${file}.new`, `${seconds < 0 ? '' : '+'}${seconds}\n`);
    renameSync(`${file}.new`, file);
  };
  set(0);
  const settings = [
    `FAKETIME_TIMESTAMP_FILE=${file}`,
    'FAKETIME_CACHE_DURATION=1',
    'FAKETIME_DONT_FAKE_MONOTONIC=1',
    'NO_FAKE_STAT=1',
  ];
  return { words: ['env', 'LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1', ...settings], set };
}

/**
 * libfaketime leaves two files behind a process that is killed, and they would stop the next one
 * that has its number.
 * @param {import('node:child_process').ChildProcess} child
 */
export function tidyAfterFakeClock(child) {
  child.once('exit', () => {
    for (const name of [`faketime_shm_${child.pid}`, `sem.faketime_sem_${child.pid}`])
      rmSync(`/dev/shm/${name}`, { force: true });
  });
}
