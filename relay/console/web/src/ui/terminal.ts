// xterm.js, which is fetched only by the screens that show a terminal.

import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';
import '@xterm/xterm/css/xterm.css';

import { SCREEN_READER } from './theme';

const nonce = document.querySelector<HTMLMetaElement>('meta[property=csp-nonce]')?.nonce;

// The page's policy allows a style element only with its nonce, and a style attribute never.
// xterm.js makes both, and for some it ignores its own `documentOverride`.
document.createElement = (tag: string, options?: ElementCreationOptions) => {
  const element = Document.prototype.createElement.call(document, tag, options);
  if (tag === 'style') element.nonce = nonce ?? '';
  return element;
};
HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === 'style') this.style.cssText = value;
  else HTMLElement.prototype.setAttribute.call(this, name, value);
};

/**
 * A node can draw in it and do nothing else: it has no clipboard, links, or say in the page's
 * title.
 */
export function openTerminal(
  parent: HTMLElement,
  disableStdin = false,
): { terminal: Terminal; fit(): void } {
  const terminal = new Terminal({
    disableStdin,
    fontFamily: getComputedStyle(parent).getPropertyValue('--mono'),
    fontSize: innerWidth < 600 ? 12 : 14,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    screenReaderMode: localStorage.getItem(SCREEN_READER) === 'true',
    theme: {
      background: '#0e1210',
      foreground: '#e2e8e3',
      cursor: '#74cf9d',
      selectionBackground: '#74cf9d55',
    },
  });
  const addon = new FitAddon();
  terminal.loadAddon(addon);
  terminal.parser.registerOscHandler(8, () => true);
  terminal.open(parent);
  return { terminal, fit: () => addon.fit() };
}
