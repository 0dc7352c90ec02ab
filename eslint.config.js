import js from '@eslint/js';
import globals from 'globals';

export default [
  // The console has a configuration of its own.
  { ignores: ['target/', 'relay/console/'] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-new-func': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  {
    // These files share one scope and the device calls their functions by name,
    // so it is the TypeScript checker that finds unknown names.
    files: ['device/page/*.js'],
    languageOptions: { sourceType: 'script' },
    rules: { 'no-undef': 'off', 'no-unused-vars': ['error', { vars: 'local' }] },
  },
  {
    // Here too it is the checker that knows the browser's and Node's names.
    files: ['device/window/*.js', 'tests/oidc/*.js'],
    rules: { 'no-undef': 'off' },
  },
  {
    files: ['deploy/demo/*.js'],
    languageOptions: { sourceType: 'script', globals: globals.browser },
  },
  {
    // Some of their functions run in a page.
    files: [
      'tests/*.js',
      'tests/{ai,compatibility,console,fleet,harness}/*.js',
      'tests/apps/**/*.js',
    ],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
