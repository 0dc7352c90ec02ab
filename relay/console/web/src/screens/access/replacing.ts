// A form that sets something by name asks before it replaces what has that name.

import { DroverError } from '../../api/errors';
import type { FieldSpec } from '../../ui/Fields';

export const REPLACE: FieldSpec = {
  name: 'replace',
  label: 'Replace what is there',
  type: 'check',
  isConsent: true,
};

/** `existing` is a sentence that says what would be replaced. */
export function askFirst(existing: string): DroverError {
  return new DroverError(
    'exists',
    `${existing} Nothing was changed. To go on, tick “${REPLACE.label}”.`,
  );
}

/** It holds what an edit began from, for `requireUnchanged`. */
export function beganFrom(description: string): FieldSpec {
  return { name: 'began', label: '', type: 'hidden', initial: description };
}

/** `now` describes what is there, in the same words as `began`, and is absent if nothing is. */
export function requireUnchanged(what: string, began?: string, now?: string): void {
  if (now === began) return;
  const how = now === undefined ? 'deleted' : `changed to “${now}”`;
  throw new DroverError(
    'stale',
    `${what} has been ${how} since this edit began, so nothing was saved; cancel, and edit again`,
  );
}

/** The relay keeps the names of roles and policies in lower case. */
export function withName<T extends { name: string }>(all: T[], name = ''): T | undefined {
  return all.find((other) => other.name === name.trim().toLowerCase());
}
