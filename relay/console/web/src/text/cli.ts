// The command that does what an action does.

import type { JobRequest, Pace, Params } from '../api/jobs';

type Flags = Record<string, unknown>;

/**
 * Quotes text as one word for a POSIX shell. What a terminal would act on while it is pasted is
 * written as an escape.
 */
export function quote(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  const active = /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
  if (!active.test(word)) return `'${word.replaceAll("'", "'\\''")}'`;
  const escape = (character: string): string =>
    character === '\n'
      ? '\\n'
      : [...new TextEncoder().encode(character)]
          .map((byte) => `\\x${byte.toString(16).padStart(2, '0')}`)
          .join('');
  return `$'${word.replace(/[\\']/g, '\\$&').replace(active, escape)}'`;
}

function flag([name, value]: [string, unknown]): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => flag([name, item]));
  if (value === undefined || value === '' || value === false) return [];
  const long = `--${name.replace(/[A-Z]/g, '-$&').replaceAll('_', '-').toLowerCase()}`;
  if (value === true) return [long];
  const text = String(value);
  return text.startsWith('-') ? [`${long}=${quote(text)}`] : [long, quote(text)];
}

/** Flags that are empty or false are left out. */
export function cli(words: string[], flags: Flags = {}): string {
  return ['drover', ...words.map(quote), ...Object.entries(flags).flatMap(flag)].join(' ');
}

function paceFlags(
  { canary, batchNodes, batchPercent, maxFailures }: Pace,
  isChange: boolean,
): Flags {
  const batch = batchPercent ? `${batchPercent}%` : batchNodes || undefined;
  if (!isChange) return { canary: canary || undefined, batch, maxFailures };
  return {
    canary: canary === 1 ? undefined : canary,
    batch: batch === '25%' ? undefined : batch,
    maxFailures: maxFailures || undefined,
  };
}

const FILE_STEPS = [
  'write',
  'edit',
  'append',
  'permissions',
  'folder',
  'link',
  'remove',
  'restore',
];

/** Returns the words and flags of the command that makes this one step, if there is one. */
function stepCommand(selector: string, { step, ...fields }: Params): [string[], Flags] | undefined {
  const kind = String(step);
  const { path, target, service, action, packages, only, ...rest } = fields as Record<
    string,
    string | undefined
  > & {
    packages?: string[];
    only?: string[];
  };
  if (
    ['name', 'when', 'if_changed', 'literal', 'base64'].some((key) => key in rest) ||
    Object.values(rest).includes('')
  )
    return undefined;
  if (FILE_STEPS.includes(kind))
    return [['file', selector, kind, path ?? '', ...(target === undefined ? [] : [target])], rest];
  if (kind === 'service') return [['service', selector, action ?? '', service ?? ''], rest];
  if (kind === 'package')
    return [['package', selector, action ?? 'install', ...(packages ?? [])], rest];
  if (kind === 'put_back' || kind === 'accept')
    return [['drift', selector, `--${kind.replace('_', '-')}`, ...(only ?? [])], {}];
  if (kind === 'revert') return [['job', rest.job ?? '', '--undo'], {}];
  return kind === 'reboot' ? [['reboot', selector], {}] : undefined;
}

function changeCommand({ selector, params, pace }: JobRequest): string {
  const { steps, title, ...options } = params as Params & { steps: Params[] };
  const paced = pace ? paceFlags(pace, true) : {};
  const direct =
    steps.length === 1 && steps[0] && !title ? stepCommand(selector, steps[0]) : undefined;
  if (direct) return cli(direct[0], { ...direct[1], ...options, ...paced });
  return `${cli(['apply', selector], paced)} <(printf %s ${quote(JSON.stringify(params))})`;
}

export function commandOf(request: JobRequest): string {
  const { selector, operation, params, pace = {} } = request;
  if (operation === 'change') return changeCommand(request);
  if (operation === 'drift') return cli(['drift', selector]);
  if (operation === 'look') {
    const { at, argument, ...flags } = params;
    return cli(['look', selector, String(at), ...(argument ? [String(argument)] : [])], flags);
  }
  if (operation === 'run') {
    const { argv = [], timeout_ms, ...flags } = params as Params & { argv?: string[] };
    const timeout = typeof timeout_ms === 'number' ? `${timeout_ms / 1000}s` : undefined;
    return `${cli(['run', selector], { ...flags, timeout, ...paceFlags(pace, false) })} -- ${argv.map(quote).join(' ')}`;
  }
  const typed = Object.entries(params).map(([name, value]) => [
    name,
    typeof value === 'string' ? value : JSON.stringify(value),
  ]);
  return cli(['browser', selector, operation], Object.fromEntries(typed) as Flags);
}
