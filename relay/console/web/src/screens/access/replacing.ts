// A form that sets something by name asks before it replaces what has that name.

import { Trouble } from '../../api/trouble';
import type { FieldSpec } from '../../ui/Fields';

export const REPLACE: FieldSpec = { name: 'replace', label: 'Replace what is there', type: 'check' };

/** `existing` is a sentence that says what would be replaced. */
export function askFirst(existing: string): Trouble {
  return new Trouble('exists', `${existing} Nothing was changed. To go on, tick “${REPLACE.label}”.`);
}

/** The relay keeps the names of roles and policies in lower case. */
export function withName<T extends { name: string }>(all: T[], name = ''): T | undefined {
  return all.find((other) => other.name === name.trim().toLowerCase());
}
