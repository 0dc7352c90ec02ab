// Makes what NATS's decentralised sign-in needs: an operator, an account and a user, each a key and
// a JWT.

import { generateKeyPairSync, sign } from 'node:crypto';

const BASE32 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567';

/**
 * An NKey is its bytes and their CRC-16/XMODEM, in base 32.
 * @param {number[]} bytes
 * @returns {string}
 */
function nkey(bytes) {
  let crc = 0;
  for (const byte of bytes) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  const bits = [...bytes, crc & 0xff, crc >> 8]
    .map((byte) => byte.toString(2).padStart(8, '0'))
    .join('');
  return bits
    .match(/.{1,5}/g)
    .map((group) => BASE32[parseInt(group.padEnd(5, '0'), 2)])
    .join('');
}

/** @typedef {{privateKey: import('node:crypto').KeyObject, id: string, seed: string}} Key */

/**
 * @param {'O' | 'A' | 'U'} letter What its public key begins with.
 * @returns {Key}
 */
function newKey(letter) {
  const { privateKey } = generateKeyPairSync('ed25519');
  const { d, x } = privateKey.export({ format: 'jwk' });
  const kind = BASE32.indexOf(letter) << 3;
  const seedPrefix = [(BASE32.indexOf('S') << 3) | (kind >> 5), (kind & 31) << 3];
  return {
    privateKey,
    id: nkey([kind, ...Buffer.from(x, 'base64url')]),
    seed: nkey([...seedPrefix, ...Buffer.from(d, 'base64url')]),
  };
}

/**
 * @param {Key} issuer
 * @param {Key} subject
 * @param {object} claims
 * @returns {string}
 */
function jwt(issuer, subject, claims) {
  const payload = {
    iat: Math.floor(Date.now() / 1000),
    iss: issuer.id,
    sub: subject.id,
    name: 'test',
    nats: { ...claims, version: 2 },
  };
  const signed = [{ typ: 'JWT', alg: 'ed25519-nkey' }, payload]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return `${signed}.${sign(null, Buffer.from(signed), issuer.privateKey).toString('base64url')}`;
}

/** @returns {{config: string, credentials: string}} A server's settings, and a file that signs in to it. */
export function natsCredentials() {
  const [operator, account, user] = [newKey('O'), newKey('A'), newKey('U')];
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const accountJwt = jwt(operator, account, {
    type: 'account',
    limits: { ...unlimited, conn: -1, wildcards: true },
  });
  const block = (name, text) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n\n`;
  return {
    config: `operator: "${jwt(operator, operator, { type: 'operator' })}"\nresolver: MEMORY\nresolver_preload: { ${account.id}: "${accountJwt}" }\n`,
    credentials:
      block('NATS USER JWT', jwt(account, user, { type: 'user', ...unlimited })) +
      block('USER NKEY SEED', user.seed),
  };
}
