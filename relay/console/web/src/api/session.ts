// The browser's sign-in: PKCE, one-click links, and tokens that every tab shares.

import { base64Encode } from '@bufbuild/protobuf/wire';

import { Store } from './store';
import { Trouble } from './trouble';

interface Tokens {
  version: 1;
  /** The same throughout one sign-in. */
  id: string;
  access: string;
  refresh: string;
  renewAt: number;
}

export interface Session {
  /** Absent when signed out. */
  id?: string;
  /** Why that is so. */
  notice?: string;
}

const TOKENS = 'drover.tokens';
const TRIP = 'drover.trip';
const LAST_LINK = 'drover.link';
const CALLBACK = '/signed-in';
const PATIENCE_MS = 20_000;

function stored(): Tokens | undefined {
  const tokens = JSON.parse(localStorage.getItem(TOKENS) ?? 'null') as Tokens | null;
  return tokens?.version === 1 ? tokens : undefined;
}

export const session = new Store<Session>({ id: stored()?.id });
addEventListener('storage', () => {
  if (stored()?.id !== session.get().id) session.set({ id: stored()?.id });
});

function random(): string {
  return base64Encode(crypto.getRandomValues(new Uint8Array(32)), 'url');
}

async function digest(text: string): Promise<string> {
  return base64Encode(new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text))), 'url');
}

async function post(path: string, fields: Record<string, string>): Promise<Response> {
  const body = new URLSearchParams({ client_id: 'drover', ...fields });
  const response = await fetch(path, { method: 'POST', body, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(
    () => undefined,
  );
  if (response?.ok) return response;
  const refusal = (await response?.json().catch(() => undefined)) as
    { error?: string; error_description?: string } | undefined;
  if (refusal?.error !== 'invalid_grant') throw Trouble.unreachable();
  throw new Trouble('not_signed_in', refusal.error_description ?? '');
}

async function exchange(id: string, fields: Record<string, string>): Promise<string> {
  const answer = await post('/oauth/token', fields);
  const grant = (await answer.json()) as { access_token: string; refresh_token: string; expires_in: number };
  const renewAt = Date.now() + grant.expires_in * 800;
  const tokens: Tokens = { version: 1, id, access: grant.access_token, refresh: grant.refresh_token, renewAt };
  localStorage.setItem(TOKENS, JSON.stringify(tokens));
  return tokens.access;
}

function forget(notice?: string): void {
  localStorage.removeItem(TOKENS);
  session.set({ notice });
}

/** `refused` is one that the relay has just turned down. A refresh token works once, so tabs take turns. */
export async function accessToken(refused?: string): Promise<string> {
  const isGood = (tokens: Tokens): boolean => tokens.access !== refused && Date.now() < tokens.renewAt;
  const now = stored();
  if (now && isGood(now)) return now.access;
  return navigator.locks.request(TOKENS, async () => {
    const tokens = stored();
    if (!tokens) throw new Trouble('not_signed_in', 'you are signed out');
    if (isGood(tokens)) return tokens.access;
    try {
      return await exchange(tokens.id, { grant_type: 'refresh_token', refresh_token: tokens.refresh });
    } catch (error) {
      if (Trouble.of(error).code === 'not_signed_in') forget(Trouble.of(error).message);
      throw error;
    }
  });
}

export async function signIn(): Promise<void> {
  const trip = { state: random(), verifier: random(), back: location.pathname + location.search };
  sessionStorage.setItem(TRIP, JSON.stringify(trip));
  const query = new URLSearchParams({
    response_type: 'code',
    client_id: 'drover',
    scope: 'operator',
    redirect_uri: location.origin + CALLBACK,
    state: trip.state,
    code_challenge: await digest(trip.verifier),
    code_challenge_method: 'S256',
  });
  location.assign(`/oauth/authorize?${query}`);
}

export async function signOut(): Promise<void> {
  await navigator.locks.request(TOKENS, async () => {
    const told = await post('/oauth/revoke', { token: stored()?.refresh ?? '' }).then(
      () => true,
      () => false,
    );
    forget(told ? undefined : 'this browser has forgotten its sign-in, but the relay could not be told to end it');
  });
}

async function redeem(code: string, code_verifier: string, redirect_uri: string): Promise<void> {
  const id = random();
  await navigator.locks.request(TOKENS, () =>
    exchange(id, { grant_type: 'authorization_code', code, code_verifier, redirect_uri }),
  );
  session.set({ id });
}

async function followLink(link: string): Promise<void> {
  history.replaceState(null, '', location.pathname + location.search);
  // The relay takes a second use for theft, and ends the sign-in that the first one made.
  const mark = await digest(link);
  if (stored() && localStorage.getItem(LAST_LINK) === mark) return;
  const [code = '', verifier = ''] = link.split('.');
  await redeem(code, verifier, 'link').catch((error: unknown) => {
    throw Trouble.of(error).isPassing
      ? error
      : new Error('this link has been used, or has expired; `drover open` makes another');
  });
  localStorage.setItem(LAST_LINK, mark);
}

async function returnFromSignIn(): Promise<void> {
  const query = new URLSearchParams(location.search);
  const trip = JSON.parse(sessionStorage.getItem(TRIP) ?? 'null') as {
    state: string;
    verifier: string;
    back: string;
  } | null;
  sessionStorage.removeItem(TRIP);
  history.replaceState(null, '', location.origin + (trip?.back ?? '/'));
  if (!trip || trip.state !== query.get('state'))
    throw new Error('this sign-in was not started in this tab; try again');
  if (query.has('error')) throw new Error(query.get('error_description') ?? 'the sign-in was refused');
  await redeem(query.get('code') ?? '', trip.verifier, location.origin + CALLBACK);
}

/** Finishes a sign-in that the page's address carries, if it does. */
export async function arrive(): Promise<void> {
  const link = new URLSearchParams(location.hash.slice(1)).get('code');
  try {
    if (link) await followLink(link);
    else if (location.pathname === CALLBACK) await returnFromSignIn();
  } catch (error) {
    session.set({ id: stored()?.id, notice: Trouble.of(error).message });
  }
}
