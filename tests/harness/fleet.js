// A real relay and real nodes, from the built binaries, in a folder of their own.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

export const PASSWORD = 'correct horse battery';
export const PATIENCE_MS = 45_000;
export const BIN = resolve(
  process.env.DROVER_BIN ?? join(process.env.CARGO_TARGET_DIR ?? 'target', 'debug'),
);
assert(existsSync(join(BIN, 'drover')), `${BIN}/drover is missing; run ./tests/run`);

let fleets = 0;

export async function eventually(what, probe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(50)) {
    const found = await probe();
    if (found) return found;
  }
  assert.fail(`gave up waiting until ${what}`);
}

export class Fleet {
  dir = mkdtempSync(join(process.env.DROVER_SCRATCH ?? tmpdir(), 'drover-'));
  // An address of its own, so that the relay can be restarted on it.
  host = `127.${(process.pid >> 8) % 255 || 1}.${process.pid & 255}.${++fleets}`;
  url = `http://${this.host}:28480`;
  processes = new Map();
  /** The end of what each process has logged. */
  logs = {};
  /** For whatever is started from now on. */
  env = {};
  /** Words to put before whatever is served from now on. */
  prefix = [];
  /** What else is to end with it. */
  partings = [];

  constructor() {
    // A model reads only what every user may, and mkdtemp closes the folder to others.
    chmodSync(this.dir, 0o755);
  }

  /** Everything ends with the test `t`. */
  static async start(t, servers = [], devices = [], args = ['relay']) {
    const fleet = new Fleet();
    t.after(() => fleet.stop());
    await fleet.startRelay(args);
    await Promise.all([
      ...servers.map((name) => fleet.join(name)),
      ...devices.map((name) => fleet.join(name, 'device', '--headless')),
    ]);
    return fleet;
  }

  path(...names) {
    return join(this.dir, ...names);
  }

  /** Empty for a file that is not there. */
  read(name) {
    return existsSync(this.path(name)) ? readFileSync(this.path(name), 'utf8') : '';
  }

  options(home) {
    const env = {
      PATH: `${BIN}:${process.env.PATH}`,
      HOME: this.dir,
      DROVER_HOME: this.path(home),
      DROVER_OWNER_PASSWORD: PASSWORD,
      ...this.env,
    };
    return { cwd: this.dir, env };
  }

  /** Resolves with its ready line. */
  serve(home, args, name = home) {
    return this.launch(name, home, [...this.prefix, join(BIN, 'drover'), '--json', ...args]);
  }

  async launch(name, home, [program, ...words]) {
    const child = spawn(program, words, {
      ...this.options(home),
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    child.stderr.on('data', (text) => {
      this.logs[name] = ((this.logs[name] ?? '') + text).slice(-20_000);
      if (process.env.DROVER_TEST_LOGS) process.stderr.write(`${name}: ${text}`);
    });
    this.processes.set(name, child);
    const [line] = await once(createInterface(child.stdout), 'line', {
      signal: AbortSignal.timeout(2 * PATIENCE_MS),
    });
    assert.equal(JSON.parse(line).error, undefined);
    return JSON.parse(line);
  }

  async startRelay(args = ['relay']) {
    const shared = process.env.DROVER_TEST_POSTGRES
      ? await (this.shared ??= this.startLeader(process.env.DROVER_TEST_POSTGRES, args))
      : [];
    this.ready = await this.serve('home', [
      ...args,
      ...shared,
      '--listen',
      `${this.host}:28443`,
      '--http-listen',
      `${this.host}:28480`,
    ]);
  }

  /**
   * Under tests/with-postgres the test's relay is a follower in a cluster, and so passes everything
   * on.
   */
  async startLeader(server, args) {
    const name = `t${this.host.replaceAll('.', '_')}`;
    assert.equal(
      (await this.run('home', 'psql', [`${server}/postgres`, '-qc', `CREATE DATABASE ${name}`]))
        .code,
      0,
    );
    const shared = [
      '--database',
      `${server}/${name}`,
      '--public-url',
      `https://${this.host}:28443`,
    ];
    await this.serve('leader', [...args, ...shared, '--listen', `${this.host}:28442`, '--no-http']);
    return shared;
  }

  async join(name, kind = 'agent', ...flags) {
    const { token } = await this.drover('invite', '--label', `tier=${name.split('-')[0]}`);
    await this.serve(name, [kind, '--join', token, '--name', name, ...flags]);
  }

  async end(home, signal = 'SIGTERM') {
    const child = this.processes.get(home);
    if (child.exitCode === null && child.signalCode === null && child.kill(signal))
      await once(child, 'exit');
  }

  async stop() {
    await Promise.all(this.partings.map((end) => end()));
    await Promise.all([...this.processes.keys()].map((home) => this.end(home)));
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Whatever its exit code. */
  run(home, program, args, input = '') {
    return new Promise((done) => {
      const child = execFile(
        program,
        args,
        { ...this.options(home), maxBuffer: 1 << 26, timeout: 2 * PATIENCE_MS },
        (error, stdout, stderr) => done({ code: error ? (error.code ?? -1) : 0, stdout, stderr }),
      );
      child.stdin.on('error', () => {}).end(input);
    });
  }

  /** Runs a command as the owner, which must succeed. */
  async drover(...args) {
    const { code, stdout, stderr } = await this.run('home', 'drover', ['--json', ...args]);
    assert.equal(code, 0, `drover ${args.join(' ')}: ${stdout}${stderr}`);
    return JSON.parse(stdout);
  }

  /** Its document, with its exit code as `code`. */
  async attemptIn(home, ...args) {
    const { code, stdout, stderr } = await this.run(home, 'drover', ['--json', ...args]);
    assert(stdout, `drover ${args.join(' ')}: ${stderr}`);
    return { ...JSON.parse(stdout), code };
  }

  attempt(...args) {
    return this.attemptIn('home', ...args);
  }

  /** Signs a person in, and gives their `attempt`. */
  async as(name) {
    const login = [
      'login',
      `https://${this.host}:28443`,
      '--ca-fingerprint',
      this.ready.ca_fingerprint,
      '--user',
      name,
      '--password-stdin',
    ];
    assert.equal((await this.run(name, 'drover', login, PASSWORD)).code, 0);
    return (...args) => this.attemptIn(name, ...args);
  }

  /** From a relay with --metrics-listen. */
  async metric(name) {
    const line = (await (await fetch(this.ready.metrics)).text())
      .split('\n')
      .find((line) => line.startsWith(`drover_${name} `));
    return line && Number(line.split(' ').at(-1));
  }

  async addPerson(name, role) {
    assert.equal(
      (await this.run('home', 'drover', ['people', 'add', name, '--password-stdin'], PASSWORD))
        .code,
      0,
    );
    if (role) await this.drover('grant', name, role);
  }

  /** Changes the database behind the back of a relay that is stopped meanwhile. */
  async tamper(sql) {
    await this.end('home');
    const script =
      'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())';
    const { code, stderr } = await this.run(
      'home',
      'python3',
      ['-c', script, this.path('home/relay/relay.db')],
      sql,
    );
    assert.equal(code, 0, stderr);
    await this.startRelay();
  }
}

/** Serves HTML by path, and returns the address. */
export async function servePages(t, pages) {
  const server = createServer(({ url }, response) => {
    const page = pages[url.split('?')[0]];
    response.writeHead(page ? 200 : 404, { 'content-type': 'text/html; charset=utf-8' }).end(page);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
