import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';

import { defineConfig, type Plugin } from 'vite';

/** The relay serves these as they are, so it needs no compressor. */
const compress: Plugin = {
  name: 'compress',
  closeBundle() {
    for (const name of readdirSync('dist/assets')) {
      writeFileSync(
        `dist/assets/${name}.gz`,
        gzipSync(readFileSync(`dist/assets/${name}`), { level: 9 }),
      );
    }
  },
};

function pathOf(name: string): string {
  return fileURLToPath(new URL(name, import.meta.url));
}

export default defineConfig({
  plugins: [compress],
  resolve: {
    alias: {
      '@proto': pathOf('generated/drover/v1'),
      // Its build for browsers decodes through innerHTML, which the page's policy forbids.
      'decode-named-character-reference': pathOf(
        'node_modules/decode-named-character-reference/index.js',
      ),
    },
  },
  // The page's policy allows no data: address.
  build: {
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1000,
    reportCompressedSize: false,
    // The libraries mark their modules for a kind of server that there is none of here.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
