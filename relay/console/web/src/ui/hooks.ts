import { type RefCallback, useCallback, useEffect, useEffectEvent, useState } from 'react';
import { useSearchParams } from 'wouter';
import { usePathname } from 'wouter/use-browser-location';

import { saveDraft, useDraft } from '../api/drafts';
import { Store, useStore } from '../api/store';

const now = new Store(Date.now());
setInterval(() => now.set(Date.now()), 5000);

export function useNow(): number {
  return useStore(now);
}

/** Keeps a value in the page's address, so that the address can be shared. */
export function useParam(name: string, fallback = ''): [string, (value: string) => void] {
  const [params, setParams] = useSearchParams();
  const path = usePathname();
  const set = (value: string): void => {
    // A slow answer may come after the person has gone on, and must not write into another screen's
    // address.
    if (location.pathname !== path) return;
    const next = new URLSearchParams(location.search);
    if (value === fallback) next.delete(name);
    else next.set(name, value);
    setParams(next, { replace: true });
  };
  return [params.get(name) ?? fallback, set];
}

/**
 * Works like `useParam`, and keeps a draft as well: an address that does not give the value gets
 * back the last one.
 */
export function useRememberedParam(
  name: string,
  key: string,
  fallback = '',
): [string, (value: string) => void] {
  const isInAddress = useSearchParams()[0].has(name);
  const [inAddress, setInAddress] = useParam(name, fallback);
  const [remembered, remember] = useDraft(key, fallback);
  const restore = useEffectEvent(() => remembered !== fallback && setInAddress(remembered));
  useEffect(() => {
    if (isInAddress) saveDraft(key, inAddress);
    else restore();
  }, [key, isInAddress, inAddress]);
  const set = (value: string): void => {
    remember(value);
    setInAddress(value);
  };
  return [isInAddress ? inAddress : remembered, set];
}

/** Returns the value once it has stopped changing. */
export function useDebounced<T>(value: T, ms: number): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}

/** Returns the `ref` for an image that shows the data. */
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
