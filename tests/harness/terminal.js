// A real terminal, by tmux, on a socket of the test's own.

import assert from 'node:assert/strict';

import { eventually } from './fleet.js';

let terminals = 0;

export class Terminal {
  /** Runs a shell command as the fleet's owner, and then prints its exit code. */
  static async open(fleet, command, columns = 100) {
    const terminal = Object.assign(new Terminal(), {
      fleet,
      socket: fleet.path(`tmux-${++terminals}`),
    });
    const script = `trap : INT; ${command}; echo "[exit $?]"; exec sleep infinity`;
    await terminal.tmux('new-session', '-d', '-x', String(columns), '-y', '40', 'sh', '-c', script);
    fleet.partings.push(() => terminal.tmux('kill-server'));
    return terminal;
  }

  async tmux(...args) {
    const { code, stdout, stderr } = await this.fleet.run('home', 'env', [
      'LANG=C.UTF-8',
      'tmux',
      '-f',
      '/dev/null',
      '-S',
      this.socket,
      ...args,
    ]);
    assert.equal(code, 0, `this test needs tmux: ${stderr}`);
    return stdout;
  }

  /** With what has scrolled off it. */
  screen() {
    return this.tmux('capture-pane', '-p', '-S', '-');
  }

  async sees(text) {
    let screen;
    await eventually(`the terminal shows ${text}`, async () =>
      (screen = await this.screen()).includes(text),
    ).catch((error) => assert.fail(`${error.message}:\n${screen}`));
    return screen;
  }

  async type(line) {
    await this.tmux('send-keys', '-l', line);
    await this.press('Enter');
  }

  press(key) {
    return this.tmux('send-keys', key);
  }
}
