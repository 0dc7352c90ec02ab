// What somebody has typed or begun, which outlives the screen that shows it. It may hold secrets,
// so it is kept only in this page's memory, and only until the sign-in ends.

import { useSyncExternalStore } from 'react';

import { Store } from './store';

const drafts = new Store<ReadonlyMap<string, unknown>>(new Map());

export function draftOf<T>(key: string): T | undefined {
  return drafts.get().get(key) as T | undefined;
}

/** Without a value, it drops the draft. */
export function saveDraft(key: string, value?: unknown): void {
  drafts.set(new Map(drafts.get()).set(key, value));
}

export function dropDrafts(): void {
  drafts.set(new Map());
}

/**
 * Works like `useState`, but all the components that give this key share the value, now or later.
 */
export function useDraft<T>(key: string, initial: T): [T, (next: T | ((now: T) => T)) => void] {
  const value = useSyncExternalStore(drafts.subscribe, () => draftOf<T>(key));
  const set = (next: T | ((now: T) => T)): void =>
    saveDraft(key, next instanceof Function ? next(draftOf<T>(key) ?? initial) : next);
  return [value ?? initial, set];
}
