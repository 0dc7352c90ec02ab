// One file, to or from a node, by the protocol of `drover cp`.

import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex } from '@noble/hashes/utils.js';

import type { Part, Tether } from './tether';
import { Trouble } from './trouble';

/** Small enough to arrive between two heartbeats on a poor link. */
const PIECE_BYTES = 64 << 10;
const PIECES_UNDER_WAY = 32;
/** A page must hold all of a file before the browser can save it. */
export const MAX_DOWNLOAD_BYTES = 1 << 30;

export type OnProgress = (done: number, total: number) => void;

async function next(tether: Tether): Promise<Part> {
  const part = await tether.take((part) => part);
  if (part.case === 'failure') throw new Trouble(part.value.code, part.value.message);
  return part;
}

function outOfTurn(): Trouble {
  return new Trouble('out_of_turn', 'the node has broken the order of the copy');
}

export async function send(
  tether: Tether,
  file: File,
  onProgress: OnProgress,
  mode = 0o644,
): Promise<void> {
  const modifiedUnixS = BigInt(Math.floor(file.lastModified / 1000));
  tether.push({
    case: 'entry',
    value: { mode, modifiedUnixS, kind: { case: 'file', value: BigInt(file.size) } },
  });
  tether.push({ case: 'end', value: {} });
  let offset = 0;
  let sum = sha256.create();
  const read = async (from: number, to: number): Promise<Uint8Array> =>
    new Uint8Array(await file.slice(from, Math.min(to, from + PIECE_BYTES)).arrayBuffer());
  for (let part = await next(tether); part.case !== 'end'; part = await next(tether)) {
    if (part.case !== 'have') throw outOfTurn();
    const had = Math.min(Number(part.value.length), file.size);
    for (let at = 0; at < had; at += PIECE_BYTES) sum.update(await read(at, had));
    const isStart = bytesToHex(sum.clone().digest()) === bytesToHex(part.value.sha256);
    [offset, sum] = isStart ? [had, sum] : [0, sha256.create()];
  }
  tether.push({ case: 'begin', value: BigInt(offset) });
  // A node that has given up takes nothing more, and says why.
  const answer = next(tether);
  for (; offset < file.size; offset += PIECE_BYTES) {
    const [piece] = await Promise.all([
      read(offset, file.size),
      Promise.race([tether.keepsFewerThan(PIECES_UNDER_WAY), answer]),
    ]);
    sum.update(piece);
    tether.push({ case: 'bytes', value: piece });
    onProgress(Math.max(0, offset - tether.underWay * PIECE_BYTES), file.size);
  }
  tether.push({ case: 'sha256', value: sum.digest() });
  if ((await answer).case !== 'receipt') throw outOfTurn();
}

export async function receive(tether: Tether, name: string, onProgress: OnProgress): Promise<Blob> {
  const first = await next(tether);
  const kind = first.case === 'entry' ? first.value.kind : undefined;
  if (kind?.case === 'leftOut') throw new Trouble('incomplete', kind.value);
  if (kind?.case !== 'file')
    throw new Trouble(
      'invalid',
      'the console fetches one file at a time; `drover cp` copies folders',
    );
  const size = Number(kind.value);
  const sum = sha256.create();
  const pieces = [] as Blob[];
  if (size > MAX_DOWNLOAD_BYTES)
    throw new Trouble('invalid', 'the console fetches at most 1 GiB; use `drover cp`');
  if ((await next(tether)).case !== 'end') throw outOfTurn();
  tether.push({ case: 'end', value: {} });
  if ((await next(tether)).case !== 'begin') throw outOfTurn();
  for (let done = 0; done < size;) {
    const part = await next(tether);
    if (part.case !== 'bytes' || (done += part.value.length) > size) throw outOfTurn();
    sum.update(part.value);
    pieces.push(new Blob([part.value.slice()]));
    onProgress(done, size);
  }
  const last = await next(tether);
  const digest = sum.digest();
  if (last.case !== 'sha256' || bytesToHex(last.value) !== bytesToHex(digest)) {
    throw new Trouble('bad_checksum', 'the file arrived with the wrong checksum; try again');
  }
  const bytes = BigInt(size);
  tether.push({
    case: 'receipt',
    value: { path: name, files: 1n, bytes, sentBytes: bytes, changed: true, sha256: digest },
  });
  return new Blob(pieces, { type: 'application/octet-stream' });
}
