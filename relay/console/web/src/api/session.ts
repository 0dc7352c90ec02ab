// The browser's sign-in: PKCE, one-click links, and tokens that every tab shares.

import { base64Encode } from '@bufbuild/protobuf/wire';

import { DroverError } from './errors';
import { Store } from './store';
import {
  readSignIn,
  type StoredSignIn,
  type Tokens,
  whenAnotherTabWrites,
  withSignInLock,
  writeSignIn,
} from './tokens';

export interface Session {
  /** This is absent when the person is signed out. */
  id?: string;
  /** This says why the person is signed out. */
  notice?: string;
}

const PENDING_SIGN_IN_KEY = 'drover.trip';
const CALLBACK = '/signed-in';
const REQUEST_TIMEOUT_MS = 20_000;

export const session = new Store<Session>({});
/**
 * These are the tokens as this tab last saw them. That will do for a call, but never for a refresh.
 */
let cachedTokens: Tokens | undefined;

function adopt({ tokens }: StoredSignIn): void {
  cachedTokens = tokens;
  if (tokens?.id !== session.get().id) session.set({ id: tokens?.id });
}

async function saveSignIn(stored: StoredSignIn): Promise<void> {
  await writeSignIn(stored);
  adopt(stored);
}

whenAnotherTabWrites(() => void readSignIn().then(adopt));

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
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).catch(() => undefined);
  if (response?.ok) return response;
  const refusal = (await response?.json().catch(() => undefined)) as
    { error?: string; error_description?: string } | undefined;
  if (refusal?.error !== 'invalid_grant') throw DroverError.unreachable();
  throw new DroverError('not_signed_in', refusal.error_description ?? '');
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
  await saveSignIn({});
  session.set({ notice });
}

/**
 * Returns a valid access token. `refused` is one that the relay has just turned down. A refresh
 * token works once, so tabs take turns.
 */
export async function accessToken(refused?: string): Promise<string> {
  const isUsable = (tokens: Tokens): boolean =>
    tokens.access !== refused && Date.now() < tokens.renewAt;
  if (cachedTokens && isUsable(cachedTokens)) return cachedTokens.access;
  return withSignInLock(async (stored) => {
    adopt(stored);
    const { tokens } = stored;
    if (!tokens) throw new DroverError('not_signed_in', 'you are signed out');
    if (isUsable(tokens)) return tokens.access;
    try {
      const renewed = await exchange(tokens.id, {
        grant_type: 'refresh_token',
        refresh_token: tokens.refresh,
      });
      await saveSignIn({ ...stored, tokens: renewed });
      return renewed.access;
    } catch (error) {
      if (DroverError.of(error).code === 'not_signed_in')
        await forget(DroverError.of(error).message);
      throw error;
    }
  });
}

export async function signIn(): Promise<void> {
  const pending = {
    state: random(),
    verifier: random(),
    back: location.pathname + location.search,
  };
  sessionStorage.setItem(PENDING_SIGN_IN_KEY, JSON.stringify(pending));
  const query = new URLSearchParams({
    response_type: 'code',
    client_id: 'drover',
    scope: 'operator',
    redirect_uri: location.origin + CALLBACK,
    state: pending.state,
    code_challenge: await digest(pending.verifier),
    code_challenge_method: 'S256',
  });
  location.assign(`/oauth/authorize?${query}`);
}

export async function signOut(): Promise<void> {
  await withSignInLock(async ({ tokens }) => {
    const isRevoked = await post('/oauth/revoke', { token: tokens?.refresh ?? '' }).then(
      () => true,
      () => false,
    );
    await forget(
      isRevoked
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
  const linkDigest = await digest(link);
  const [code = '', verifier = ''] = link.split('.');
  await withSignInLock(async (stored) => {
    // The relay takes a second use for theft, and ends the sign-in that the first one made.
    if (stored.tokens && stored.link === linkDigest) return adopt(stored);
    const tokens = await redeem(code, verifier, 'link').catch((error: unknown) => {
      throw DroverError.of(error).isTransient
        ? error
        : new Error('this link has been used, or has expired; `drover open` makes another');
    });
    await saveSignIn({ tokens, link: linkDigest });
  });
}

async function returnFromSignIn(): Promise<void> {
  const query = new URLSearchParams(location.search);
  const pending = JSON.parse(sessionStorage.getItem(PENDING_SIGN_IN_KEY) ?? 'null') as {
    state: string;
    verifier: string;
    back: string;
  } | null;
  sessionStorage.removeItem(PENDING_SIGN_IN_KEY);
  history.replaceState(null, '', location.origin + (pending?.back ?? '/'));
  if (!pending || pending.state !== query.get('state'))
    throw new Error('this sign-in was not started in this tab; try again');
  if (query.has('error'))
    throw new Error(query.get('error_description') ?? 'the sign-in was refused');
  await withSignInLock(async (stored) =>
    saveSignIn({
      ...stored,
      tokens: await redeem(query.get('code') ?? '', pending.verifier, location.origin + CALLBACK),
    }),
  );
}

/** Takes up the sign-in that is kept, or finishes one that the page's address carries. */
export async function restoreSession(): Promise<void> {
  const link = new URLSearchParams(location.hash.slice(1)).get('code');
  if (link) history.replaceState(null, '', location.pathname + location.search);
  try {
    adopt(await readSignIn());
    if (link) await followLink(link);
    else if (location.pathname === CALLBACK) await returnFromSignIn();
  } catch (error) {
    session.set({ id: cachedTokens?.id, notice: DroverError.of(error).message });
  }
}
