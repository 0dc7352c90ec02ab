import { Store } from '../api/store';

const KEY = 'drover.theme';
export const SCREEN_READER = 'drover.screenReader';
export const THEMES = ['system', 'light', 'dark'];
export const theme = new Store(localStorage.getItem(KEY) ?? 'system');

export function applyTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const apply = (): void => {
    localStorage.setItem(KEY, theme.get());
    document.documentElement.dataset.theme =
      theme.get() === 'system' ? (system.matches ? 'dark' : 'light') : theme.get();
  };
  theme.subscribe(apply);
  system.addEventListener('change', apply);
  apply();
}
