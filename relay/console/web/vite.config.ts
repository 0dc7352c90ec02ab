import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';

import { defineConfig, type Plugin } from 'vite';

/** The relay serves these as they are, so it needs no compressor. */
const compress: Plugin = {
  name: 'compress',
  closeBundle() {
    for (const name of readdirSync('dist/assets')) {
      writeFileSync(`dist/assets/${name}.gz`, gzipSync(readFileSync(`dist/assets/${name}`), { level: 9 }));
    }
  },
};

export default defineConfig({
  plugins: [compress],
  resolve: { alias: { '@proto': fileURLToPath(new URL('generated/drover/v1', import.meta.url)) } },
  // The page's policy allows no data: address.
  build: {
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1000,
    reportCompressedSize: false,
    // The libraries mark their modules for a kind of server that there is none of here.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
