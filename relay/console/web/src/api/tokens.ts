// Where the tabs of a browser keep their one sign-in. It is IndexedDB, since each tab has its own
// copy of localStorage, which can be behind even under a lock.

import { createStore, get, set } from 'idb-keyval';

export interface Tokens {
  version: 1;
  /** This stays the same throughout one sign-in. */
  id: string;
  access: string;
  refresh: string;
  renewAt: number;
}

export interface StoredSignIn {
  /** This is absent when the person is signed out. */
  tokens?: Tokens;
  /** This is the digest of the last one-click link that was followed. */
  link?: string;
}

const NAME = 'drover.tokens';
const FORMER_LINK = 'drover.link';
const store = createStore('drover', 'sign-in');
const otherTabs = new BroadcastChannel(NAME);

/** A browser that signed in with an earlier release has its sign-in in localStorage. */
function readFromLocalStorage(): StoredSignIn {
  const tokens = JSON.parse(localStorage.getItem(NAME) ?? 'null') as Tokens | null;
  return {
    tokens: tokens?.version === 1 ? tokens : undefined,
    link: localStorage.getItem(FORMER_LINK) ?? undefined,
  };
}

export async function readSignIn(): Promise<StoredSignIn> {
  return (await get<StoredSignIn>(NAME, store)) ?? readFromLocalStorage();
}

/** Call it only within `withSignInLock`. */
export async function writeSignIn(stored: StoredSignIn): Promise<void> {
  await set(NAME, stored, store);
  localStorage.removeItem(NAME);
  localStorage.removeItem(FORMER_LINK);
  otherTabs.postMessage(undefined);
}

/** No other tab changes what is kept while `work` runs. */
export function withSignInLock<T>(work: (stored: StoredSignIn) => Promise<T>): Promise<T> {
  return navigator.locks.request(NAME, async () => work(await readSignIn()));
}

export function whenAnotherTabWrites(listener: () => void): void {
  otherTabs.addEventListener('message', listener);
}
