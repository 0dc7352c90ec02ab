import { type RefCallback, useCallback, useEffect, useEffectEvent, useState } from 'react';
import { useSearchParams } from 'wouter';
import { usePathname } from 'wouter/use-browser-location';

import { keepDraft, useDraft } from '../api/drafts';
import { Store, useStore } from '../api/store';

const now = new Store(Date.now());
setInterval(() => now.set(Date.now()), 5000);

export function useNow(): number {
  return useStore(now);
}

/** A value that lives in the page's address, so that the address can be shared. */
export function useParam(name: string, usual = ''): [string, (value: string) => void] {
  const [params, setParams] = useSearchParams();
  const path = usePathname();
  const set = (value: string): void => {
    // A slow answer may come after the person has gone on, and must not write into another screen's
    // address.
    if (location.pathname !== path) return;
    const next = new URLSearchParams(location.search);
    if (value === usual) next.delete(name);
    else next.set(name, value);
    setParams(next, { replace: true });
  };
  return [params.get(name) ?? usual, set];
}

/**
 * The same, and a draft as well: an address that does not give the value gets back the last one.
 */
export function useKeptParam(
  name: string,
  key: string,
  usual = '',
): [string, (value: string) => void] {
  const isGiven = useSearchParams()[0].has(name);
  const [given, give] = useParam(name, usual);
  const [kept, keep] = useDraft(key, usual);
  const restore = useEffectEvent(() => kept !== usual && give(kept));
  useEffect(() => {
    if (isGiven) keepDraft(key, given);
    else restore();
  }, [key, isGiven, given]);
  const set = (value: string): void => {
    keep(value);
    give(value);
  };
  return [isGiven ? given : kept, set];
}

/** The value, once it has stopped changing. */
export function useSettled<T>(value: T, ms: number): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}

/** The `ref` of an image that shows the data. */
export function useImage(
  data: Uint8Array | undefined,
  type: string,
): RefCallback<HTMLImageElement> {
  return useCallback(
    (image) => {
      if (!image || !data) return undefined;
      // A node names the type, and a picture that is opened in a tab must not turn out to be a
      // page.
      const address = URL.createObjectURL(
        new Blob([data.slice()], { type: type === 'image/jpeg' ? type : 'image/png' }),
      );
      image.src = address;
      return () => URL.revokeObjectURL(address);
    },
    [data, type],
  );
}

export function save(name: string, content: Blob | string): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
