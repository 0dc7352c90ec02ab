// The browser's sign-in: PKCE, one-click links, and tokens that every tab shares.

import { base64Encode } from '@bufbuild/protobuf/wire';

import { Store } from './store';
import {
  inTurn,
  type Kept,
  readKept,
  type Tokens,
  whenAnotherTabWrites,
  writeKept,
} from './tokens';
import { Trouble } from './trouble';

export interface Session {
  /** Absent when signed out. */
  id?: string;
  /** Why that is so. */
  notice?: string;
}

const TRIP = 'drover.trip';
const CALLBACK = '/signed-in';
const PATIENCE_MS = 20_000;

export const session = new Store<Session>({});
/** As this tab last saw them. That will do for a call, but never for a refresh. */
let seen: Tokens | undefined;

function see({ tokens }: Kept): void {
  seen = tokens;
  if (tokens?.id !== session.get().id) session.set({ id: tokens?.id });
}

async function keep(kept: Kept): Promise<void> {
  await writeKept(kept);
  see(kept);
}

whenAnotherTabWrites(() => void readKept().then(see));

function random(): string {
  return base64Encode(crypto.getRandomValues(new Uint8Array(32)), 'url');
}

async function digest(text: string): Promise<string> {
  return base64Encode(
    new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text))),
    'url',
  );
}

async function post(path: string, fields: Record<string, string>): Promise<Response> {
  const body = new URLSearchParams({ client_id: 'drover', ...fields });
  const response = await fetch(path, {
    method: 'POST',
    body,
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => undefined);
  if (response?.ok) return response;
  const refusal = (await response?.json().catch(() => undefined)) as
    { error?: string; error_description?: string } | undefined;
  if (refusal?.error !== 'invalid_grant') throw Trouble.unreachable();
  throw new Trouble('not_signed_in', refusal.error_description ?? '');
}

async function exchange(id: string, fields: Record<string, string>): Promise<Tokens> {
  const answer = await post('/oauth/token', fields);
  const grant = (await answer.json()) as {
    access_token: string;
    refresh_token: string;
    expires_in: number;
  };
  const renewAt = Date.now() + grant.expires_in * 800;
  return { version: 1, id, access: grant.access_token, refresh: grant.refresh_token, renewAt };
}

async function forget(notice?: string): Promise<void> {
  await keep({});
  session.set({ notice });
}

/**
 * `refused` is one that the relay has just turned down. A refresh token works once, so tabs take
 * turns.
 */
export async function accessToken(refused?: string): Promise<string> {
  const isGood = (tokens: Tokens): boolean =>
    tokens.access !== refused && Date.now() < tokens.renewAt;
  if (seen && isGood(seen)) return seen.access;
  return inTurn(async (kept) => {
    see(kept);
    const { tokens } = kept;
    if (!tokens) throw new Trouble('not_signed_in', 'you are signed out');
    if (isGood(tokens)) return tokens.access;
    try {
      const renewed = await exchange(tokens.id, {
        grant_type: 'refresh_token',
        refresh_token: tokens.refresh,
      });
      await keep({ ...kept, tokens: renewed });
      return renewed.access;
    } catch (error) {
      if (Trouble.of(error).code === 'not_signed_in') await forget(Trouble.of(error).message);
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
  await inTurn(async ({ tokens }) => {
    const told = await post('/oauth/revoke', { token: tokens?.refresh ?? '' }).then(
      () => true,
      () => false,
    );
    await forget(
      told
        ? undefined
        : 'this browser has forgotten its sign-in, but the relay could not be told to end it',
    );
  });
}

function redeem(code: string, code_verifier: string, redirect_uri: string): Promise<Tokens> {
  return exchange(random(), {
    grant_type: 'authorization_code',
    code,
    code_verifier,
    redirect_uri,
  });
}

async function followLink(link: string): Promise<void> {
  const mark = await digest(link);
  const [code = '', verifier = ''] = link.split('.');
  await inTurn(async (kept) => {
    // The relay takes a second use for theft, and ends the sign-in that the first one made.
    if (kept.tokens && kept.link === mark) return see(kept);
    const tokens = await redeem(code, verifier, 'link').catch((error: unknown) => {
      throw Trouble.of(error).isPassing
        ? error
        : new Error('this link has been used, or has expired; `drover open` makes another');
    });
    await keep({ tokens, link: mark });
  });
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
  if (query.has('error'))
    throw new Error(query.get('error_description') ?? 'the sign-in was refused');
  await inTurn(async (kept) =>
    keep({
      ...kept,
      tokens: await redeem(query.get('code') ?? '', trip.verifier, location.origin + CALLBACK),
    }),
  );
}

/** Takes up the sign-in that is kept, or finishes one that the page's address carries. */
export async function arrive(): Promise<void> {
  const link = new URLSearchParams(location.hash.slice(1)).get('code');
  if (link) history.replaceState(null, '', location.pathname + location.search);
  try {
    see(await readKept());
    if (link) await followLink(link);
    else if (location.pathname === CALLBACK) await returnFromSignIn();
  } catch (error) {
    session.set({ id: seen?.id, notice: Trouble.of(error).message });
  }
}
