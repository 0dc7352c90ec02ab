import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

const ROOT = new URL('../../', import.meta.url).pathname;

/** The Rust sources of a folder, without what npm has installed there. */
function sources(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    if (entry.isDirectory())
      return ['node_modules', 'tests'].includes(entry.name)
        ? []
        : sources(join(folder, entry.name));
    return entry.name.endsWith('.rs') ? readFileSync(join(folder, entry.name), 'utf8') : [];
  });
}

test('every sentence that the console rewords is still said by a relay or a node', () => {
  const source = ['agent', 'device', 'proto', 'relay']
    .flatMap((name) => sources(join(ROOT, name)))
    .join('\n');
  // One message is put together from two strings.
  const joined = source
    .replace(/\\\n\s*/g, '')
    .replace(
      'to keep that, {advice}',
      `to keep that, ${/"(add --keep-children)"/.exec(source)?.[1]}`,
    );
  const strings = joined.split(/["\n]/).filter((text) => text.includes(' '));
  const said = strings.flatMap((text) => [text, text.split('; ').at(-1)]);
  const advice = readFileSync(join(ROOT, 'relay/console/web/src/text/advice.ts'), 'utf8');
  const patterns = [...advice.matchAll(/^ +\[?\/(?!\/)(.+)\/,/gm)].map(
    ([, pattern]) => new RegExp(pattern),
  );
  assert(patterns.length > 50, 'the patterns were not found');
  assert.deepEqual(
    patterns.filter((pattern) => !said.some((text) => pattern.test(text))),
    [],
  );
});
