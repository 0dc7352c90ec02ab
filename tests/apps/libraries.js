// Our pages around TinyMCE, Shoelace and MUI. Their data are what the pages have posted, in order.

import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { extname, join } from 'node:path';
import { json } from 'node:stream/consumers';

import { installed, ours } from './installed.js';

const TYPES = { '.html': 'text/html; charset=utf-8', '.js': 'text/javascript', '.css': 'text/css' };

export async function startLibraries(t) {
  const modules = installed('libraries', 'node_modules');
  const made = await bundle(modules);
  let posted = [];

  const server = async (host) => {
    const listener = createServer(async (request, response) => {
      const path = new URL(request.url, 'http://host').pathname;
      if (request.method === 'POST') {
        posted.push(await json(request));
        return response.end();
      }
      const file = path.startsWith('/tinymce/') ? join(modules, path) : ours(`pages${path}`);
      const body = made.get(path) ?? (await readFile(file).catch(() => undefined));
      response
        .writeHead(body ? 200 : 404, { 'content-type': TYPES[extname(path)] ?? 'text/plain' })
        .end(body);
    });
    await once(listener.listen(0, host), 'listening');
    t.after(() => listener.close().closeAllConnections());
    return `http://${host}:${listener.address().port}`;
  };

  // To a browser another address is another site, whose frames get a process of their own.
  const [url, otherSite] = [await server('127.0.0.1'), await server('127.0.0.2')];
  made.set(
    '/framed.html',
    `<!doctype html><html lang=en><title>Newsroom</title><h1>Newsroom</h1>
    <iframe id=desk title=Desk src="${otherSite}/editor.html" width=1100 height=580></iframe>`,
  );
  return { url, reset: () => (posted = []), data: () => posted };
}

/** Resolves with the scripts and styles of the two component libraries' pages, by path. */
async function bundle(modules) {
  const esbuild = createRequire(modules)('esbuild');
  const { outputFiles } = await esbuild.build({
    entryPoints: [ours('pages/shoelace.js'), ours('pages/mui.jsx')],
    nodePaths: [modules],
    bundle: true,
    minify: true,
    jsx: 'automatic',
    outdir: '/bundled',
    write: false,
    logLevel: 'error',
  });
  await esbuild.stop();
  return new Map(outputFiles.map(({ path, contents }) => [path, contents]));
}
