// Where the tabs of a browser keep their one sign-in. It is IndexedDB, since each tab has its own
// copy of localStorage, which can be behind even under a lock.

import { createStore, get, set } from 'idb-keyval';

export interface Tokens {
  version: 1;
  /** The same throughout one sign-in. */
  id: string;
  access: string;
  refresh: string;
  renewAt: number;
}

export interface Kept {
  /** Absent when signed out. */
  tokens?: Tokens;
  /** The digest of the last one-click link that was followed. */
  link?: string;
}

const NAME = 'drover.tokens';
const FORMER_LINK = 'drover.link';
const store = createStore('drover', 'sign-in');
const otherTabs = new BroadcastChannel(NAME);

/** Earlier versions of the console kept the sign-in in localStorage. */
function former(): Kept {
  const tokens = JSON.parse(localStorage.getItem(NAME) ?? 'null') as Tokens | null;
  return {
    tokens: tokens?.version === 1 ? tokens : undefined,
    link: localStorage.getItem(FORMER_LINK) ?? undefined,
  };
}

export async function readKept(): Promise<Kept> {
  return (await get<Kept>(NAME, store)) ?? former();
}

/** Call it only within `inTurn`. */
export async function writeKept(kept: Kept): Promise<void> {
  await set(NAME, kept, store);
  localStorage.removeItem(NAME);
  localStorage.removeItem(FORMER_LINK);
  otherTabs.postMessage(undefined);
}

/** No other tab changes what is kept while `work` runs. */
export function inTurn<T>(work: (kept: Kept) => Promise<T>): Promise<T> {
  return navigator.locks.request(NAME, async () => work(await readKept()));
}

export function whenAnotherTabWrites(listener: () => void): void {
  otherTabs.addEventListener('message', listener);
}
