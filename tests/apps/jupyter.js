// JupyterLab, with a text file and a notebook. Its data are the files in its folder.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { installed, serve } from './installed.js';

const NOTEBOOK = {
  nbformat: 4,
  nbformat_minor: 5,
  metadata: {
    kernelspec: { name: 'python3', display_name: 'Python 3 (ipykernel)', language: 'python' },
  },
  cells: [
    { id: 'title', cell_type: 'markdown', metadata: {}, source: '# Sums\n\nSome *easy* ones.' },
    {
      id: 'sum',
      cell_type: 'code',
      metadata: {},
      source: 'print("answer", 6 * 7)',
      outputs: [],
      execution_count: null,
    },
  ],
};
const FILES = {
  'notes.txt': 'first line\n',
  'notes.txt.old': 'older\n',
  'sums.ipynb': JSON.stringify(NOTEBOOK),
};
/** The file browser shows each file's age, which must read the same in both browsers. */
const LONG_AGO = new Date('2020-01-01');

/** Left to itself, JupyterLab asks other hosts for news, updates and extensions. */
const NO_CALLS_HOME = [
  '--LabApp.news_url=None',
  '--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate',
  '--LabApp.extension_manager=readonly',
];
/** The same for its page, which would otherwise ask whether to fetch the news. */
const NOTIFICATIONS = { fetchNews: 'false', checkForUpdates: false };

export async function startJupyter(t) {
  const token = randomUUID();
  const flags = [
    '--no-browser',
    '--FileContentsManager.delete_to_trash=False',
    '--allow-root',
    '--ip=127.0.0.1',
    '--port=0',
    `--IdentityProvider.token=${token}`,
  ];
  // It serves the folder that it is started in, so its own state goes to hidden folders there.
  const { url, folder } = await serve(t, installed('jupyter', 'bin/jupyter-lab'), [
    ...flags,
    ...NO_CALLS_HOME,
  ]);
  const api = async (method, path) => {
    const response = await fetch(`${url}/api/${path}`, {
      method,
      headers: { authorization: `token ${token}` },
    });
    assert(response.ok, `${method} ${path}: ${response.status}`);
    return response;
  };
  const files = () => readdirSync(folder).filter((name) => !name.startsWith('.'));
  return {
    url,
    token,
    async reset() {
      for (const { id } of await (await api('GET', 'sessions')).json())
        await api('DELETE', `sessions/${id}`);
      for (const name of [...files(), '.ipynb_checkpoints', '.jupyter/lab'])
        rmSync(join(folder, name), { recursive: true, force: true });
      const settings = join(folder, '.jupyter/lab/user-settings/@jupyterlab/apputils-extension');
      mkdirSync(settings, { recursive: true });
      writeFileSync(
        join(settings, 'notification.jupyterlab-settings'),
        JSON.stringify(NOTIFICATIONS),
      );
      for (const [name, content] of Object.entries(FILES)) {
        writeFileSync(join(folder, name), content);
        utimesSync(join(folder, name), LONG_AGO, LONG_AGO);
      }
    },
    data: () => Object.fromEntries(files().map((name) => [name, contentOf(join(folder, name))])),
  };
}

/** A notebook is read as the source and the output of each cell. */
function contentOf(path) {
  const text = readFileSync(path, 'utf8');
  // A notebook is empty for a moment while it is being saved.
  if (!path.endsWith('.ipynb') || text === '') return text;
  const lines = (parts) => [parts].flat().join('');
  return JSON.parse(text).cells.map(({ source, outputs = [] }) => [
    lines(source),
    ...outputs.map((output) => lines(output.text)),
  ]);
}
