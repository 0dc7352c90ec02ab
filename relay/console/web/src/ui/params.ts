// Forms for operations and steps, from the relay's own catalogue.

import type { Params } from '../api/jobs';
import type { Schema } from '../api/queries';
import { heading, lines, words } from '../text/format';
import type { FieldSpec, Values } from './Fields';

const LONG = ['content', 'old', 'new', 'command', 'expression'];
/** For these, no text at all is a value. */
const MAY_BE_EMPTY = ['content', 'new'];

/**
 * The items of these lists are plain names. Those of any other can hold spaces and commas, so each
 * has a line.
 */
const LISTS_OF_WORDS = ['packages', 'generate'];

export function specsOf({ properties, required }: Schema, without: string[] = []): FieldSpec[] {
  const named = Object.entries(properties).filter(([name]) => !without.includes(name));
  return named.map(([name, { type, items, description, enum: choices }]) => {
    const isNeeded = required.includes(name);
    const isListOfLines = items?.type === 'string' && !LISTS_OF_WORDS.includes(name);
    const kinds: Record<string, FieldSpec['type']> = {
      boolean: 'check',
      integer: 'number',
      number: 'number',
      object: 'lines',
    };
    return {
      name,
      label: heading(name),
      hint: isListOfLines ? `${description}; one to a line` : description,
      type: kinds[type] ?? (LONG.includes(name) || isListOfLines ? 'lines' : 'code'),
      options: choices && (isNeeded ? choices : ['', ...choices]),
      required: isNeeded && !MAY_BE_EMPTY.includes(name),
    };
  });
}

/** What does not fit is passed on as text, for the relay to say what it takes. */
export function paramsOf({ properties, required }: Schema, values: Values): Params {
  const params: Params = {};
  for (const [name, { type, items, enum: choices }] of Object.entries(properties)) {
    const text = values[name] || (required.includes(name) && choices?.[0]) || '';
    if (text === '' && (!MAY_BE_EMPTY.includes(name) || values.base64)) continue;
    if (type === 'string') params[name] = text;
    else if (items?.type === 'string')
      params[name] = LISTS_OF_WORDS.includes(name) ? words(text) : lines(text);
    else params[name] = parsed(text);
  }
  return params;
}

/** Returns what a form shows for these parameters, so that `paramsOf` gives them back. */
export function valuesOf(params: Params): Values {
  const textOf = (name: string, value: unknown): string => {
    if (Array.isArray(value)) return value.join(LISTS_OF_WORDS.includes(name) ? ' ' : '\n');
    return value === false || value === null ? '' : String(value);
  };
  return Object.fromEntries(
    Object.entries(params).map(([name, value]) => [name, textOf(name, value)]),
  );
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
