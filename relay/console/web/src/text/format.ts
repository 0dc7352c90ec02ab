/**
 * Spells out what could reorder or hide the text around it. Markup needs nothing, since React sets
 * only text.
 */
export function inert(value: unknown): string {
  const text =
    typeof value === 'string'
      ? value
      : value === null || value === undefined
        ? ''
        : JSON.stringify(value);
  return text
    .replace(/\r\n?/g, '\n')
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, (active) => {
      const hex = active.charCodeAt(0).toString(16);
      return active < '\x80' ? `\\x${hex.padStart(2, '0')}` : `\\u{${hex}}`;
    });
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`;
}

export function bytes(size: number): string {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(size || 1) / 10)));
  const amount = size / 1024 ** power;
  return `${amount.toFixed(power && amount < 10 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

/** Writes a duration in its largest unit, such as `3h`. */
export function formatDuration(ms: number): string {
  const [unit, length] = Object.entries(UNITS).find(([, length]) => ms >= length) ?? ['ms', 1];
  return `${Math.floor(ms / length)}${unit}`;
}

/** Reads what `formatDuration` writes. */
export function millis(text: string): number {
  return parseInt(text) * UNITS[text.slice(-1) as keyof typeof UNITS];
}

/** Splits a list at its commas and spaces. */
export function words(list = ''): string[] {
  return list.split(/[\s,]+/).filter(Boolean);
}

/** Returns the lines that are not blank. */
export function lines(text = ''): string[] {
  return text.split('\n').filter((line) => line.trim() !== '');
}

/** Turns a field's name into a heading: `used_percent` becomes `Used`. */
export function heading(key: string): string {
  const text = inert(key)
    .replace(/_(bytes|seconds|percent|ms)$/, '')
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .replaceAll('_', ' ')
    .toLowerCase();
  return text.replace(/^(os|cpus?|pid|url|id)\b|^./, (start) =>
    start.toUpperCase().replace('CPUS', 'CPUs'),
  );
}

/** A field's name says its unit. */
export function cell(key: string, value: unknown): string {
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  if (typeof value !== 'number') return inert(value);
  if (key.endsWith('_bytes')) return bytes(value);
  if (key.endsWith('_seconds') && value >= 1) return formatDuration(value * 1000);
  return key.endsWith('_percent') ? `${value}%` : String(value);
}
