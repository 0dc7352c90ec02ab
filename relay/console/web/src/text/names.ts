const collator = new Intl.Collator('en', { numeric: true });

/** `web-2` comes before `web-10`. */
export function byName(a: string, b: string): number {
  return collator.compare(a, b);
}

/** `web-01`, `web-02` and `db` become `db,web-[01-02]`, which is a selector for exactly those. */
export function foldNames(names: string[]): string {
  const families = new Map<string, string[]>();
  for (const name of [...names].sort(byName)) {
    const [, before = name, digits, after = ''] = /^(.*\D|)(\d{1,9})(\D*)$/.exec(name) ?? [];
    const key = digits === undefined ? name : `${before}[]${after}`;
    if (!families.has(key)) families.set(key, []);
    if (digits !== undefined) families.get(key)?.push(digits);
  }
  const write = ([key, numbers]: [string, string[]]): string =>
    key.replace('[]', numbers.length === 1 ? `${numbers[0]}` : `[${ranges(numbers)}]`);
  return [...families].map(write).join(',');
}

function ranges(sorted: string[]): string {
  const runs: [string, string][] = [];
  for (const digits of sorted) {
    const run = runs.at(-1);
    if (run && String(Number(run[1]) + 1).padStart(run[0].length, '0') === digits) run[1] = digits;
    else runs.push([digits, digits]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(',');
}

/** A browser would resolve a name that is all dots. */
export function nodePath({ name, id }: { name: string; id: string }): string {
  return `/nodes/${/^\.+$/.test(name) ? id : encodeURIComponent(name)}`;
}
