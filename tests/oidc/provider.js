// A real OpenID Connect provider for the tests. Its one argument is a folder with `cert.pem`,
// `key.pem` and `settings.json`. It reads the settings again at each request, and prints a line for
// each grant that it serves.

import { Buffer } from 'node:buffer';
import { createHmac, generateKeyPairSync, sign } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';

import Provider from 'oidc-provider';

/**
 * @typedef {object} Settings
 * @property {string} issuer
 * @property {string} redirect
 * @property {string} secret
 * @property {Record<string, object>} accounts The claims of each subject.
 * @property {string} [key] A new name replaces the signing key.
 * @property {boolean} [down]
 * @property {boolean} [noRefresh]
 * @property {[number, string] | null} [refusal] The status and the error with which every request for tokens is answered.
 * @property {boolean} [claimsInToken] Otherwise they are only in the user info.
 * @property {{header?: object, claims?: object} | null} [forgery] Laid over each ID token, which is then signed again.
 */

/** @param {string} name */
const read = (name) => readFileSync(join(process.argv[2], name), 'utf8');
/** @returns {Settings} */
const settings = () => JSON.parse(read('settings.json'));

/**
 * @param {string} token
 * @param {import('node:crypto').KeyObject} key
 */
function forge(token, key) {
  const { forgery, secret } = settings();
  const [header, claims] = [forgery?.header, forgery?.claims].map((changes, index) => ({
    ...JSON.parse(Buffer.from(token.split('.')[index], 'base64url').toString()),
    ...changes,
  }));
  const text = [header, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  /** @type {Record<string, () => Buffer>} */
  const signers = {
    RS256: () => sign('sha256', Buffer.from(text), key),
    HS256: () => createHmac('sha256', secret).update(text).digest(),
    none: () => Buffer.alloc(0),
  };
  return `${text}.${signers[header.alg]().toString('base64url')}`;
}

/**
 * The sign-in page. The library's own would load a font from the internet.
 * @param {Provider} provider
 * @param {import('koa').Context} ctx
 */
async function interact(provider, ctx) {
  const { params } = await provider.interactionDetails(ctx.req, ctx.res);
  const accountId = ctx.query.account;
  if (typeof accountId !== 'string') {
    ctx.body =
      '<!doctype html><form><label>Account <input name=account></label><button>Next</button></form>';
    return;
  }
  const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  const result = settings().accounts[accountId]
    ? { login: { accountId }, consent: { grantId: await grant.save() } }
    : { error: 'access_denied', error_description: 'no <b>such</b> account' };
  ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
}

/** @param {Settings} settings */
function build({ issuer, redirect, secret, key = 'first', noRefresh, claimsInToken }) {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const grant_types = noRefresh ? ['authorization_code'] : ['authorization_code', 'refresh_token'];
  const provider = new Provider(issuer, {
    clients: [
      { client_id: 'drover', client_secret: secret, redirect_uris: [redirect], grant_types },
    ],
    jwks: { keys: [{ ...privateKey.export({ format: 'jwk' }), kid: key }] },
    cookies: { keys: ['for the stories'] },
    claims: {
      profile: ['preferred_username', 'realm'],
      email: ['email', 'email_verified'],
      groups: ['groups'],
    },
    conformIdTokenClaims: !claimsInToken,
    enabledJWA: { idTokenSigningAlgValues: ['RS256', 'HS256'] },
    rotateRefreshToken: true,
    features: { devInteractions: { enabled: false } },
    renderError: (ctx, out) => void (ctx.body = out),
    findAccount: (_, accountId) => {
      const claims = settings().accounts[accountId];
      return claims && { accountId, claims: () => ({ ...claims, sub: accountId }) };
    },
  });
  provider.on('grant.success', (ctx) => console.log(ctx.oidc.params?.grant_type));
  provider.use(async (ctx, next) => {
    await (ctx.path.startsWith('/interaction/') ? interact(provider, ctx) : next());
    const body = /** @type {{id_token?: string} | undefined} */ (ctx.body);
    if (body?.id_token && settings().forgery) body.id_token = forge(body.id_token, privateKey);
  });
  return provider.callback();
}

/** The library keeps grants outside its instances, so they outlast a change of key. */
const instances = new Map();
const server = createServer(
  { cert: read('cert.pem'), key: read('key.pem') },
  (request, response) => {
    const now = settings();
    if (now.down) return void request.socket.destroy();
    if (now.refusal && request.url === '/token') {
      const [status, error] = now.refusal;
      return void response
        .writeHead(status, { 'content-type': 'application/json' })
        .end(JSON.stringify({ error }));
    }
    const shape = JSON.stringify([now.key, now.secret, now.noRefresh, now.claimsInToken]);
    if (!instances.has(shape)) instances.set(shape, build(now));
    instances.get(shape)(request, response);
  },
);
const { hostname, port } = new URL(settings().issuer);
server.listen(Number(port || 443), hostname, () => console.log('listening'));
