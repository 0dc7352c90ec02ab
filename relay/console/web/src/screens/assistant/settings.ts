import {
  type ChatSettings,
  ChatSettings_Access as Access,
  ChatSettings_Mode as Mode,
} from '@proto/assistant_pb';

import type { FieldSpec, Values } from '../../ui/Fields';

const ACCESS: Record<string, Access> = {
  'read-only': Access.READ_ONLY,
  full: Access.FULL,
  none: Access.NONE,
};
export const MODES: Record<string, Mode> = { ask: Mode.ASK, plan: Mode.PLAN, auto: Mode.AUTO };

export const SETTINGS: FieldSpec[] = [
  { name: 'access', label: 'Access', options: Object.keys(ACCESS) },
  { name: 'mode', label: 'Mode', options: Object.keys(MODES) },
  { name: 'explain', label: 'Explain each step', type: 'check' },
];

export function settingsOf({
  access = '',
  mode = '',
  explain,
}: Values): Pick<ChatSettings, 'access' | 'mode' | 'explain'> {
  return {
    access: ACCESS[access] ?? Access.UNSPECIFIED,
    mode: MODES[mode] ?? Mode.UNSPECIFIED,
    explain: explain === undefined ? undefined : explain !== '',
  };
}

export function valuesOf(settings?: ChatSettings): Values {
  const nameIn = (names: Record<string, number>, value?: number): string =>
    Object.keys(names).find((name) => names[name] === value) ?? '';
  return {
    access: nameIn(ACCESS, settings?.access),
    mode: nameIn(MODES, settings?.mode),
    explain: settings?.explain ? 'true' : '',
  };
}

export function meaningOf({ access, mode }: Values): string {
  if (access === 'none') return 'It only advises.';
  if (mode === 'ask')
    return `It asks before every action${access === 'full' ? '' : ', and proposes no change'}.`;
  if (access !== 'full')
    return 'Looks run at once. It asks before a command, and proposes no change.';
  return mode === 'plan'
    ? 'Looks run at once. It asks once for a whole plan.'
    : 'Looks and ordinary changes run at once. It asks before a command or a protected change.';
}
