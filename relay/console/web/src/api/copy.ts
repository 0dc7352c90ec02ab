// One file, to or from a node, by the protocol of `drover cp`.

import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex } from '@noble/hashes/utils.js';

import { DroverError } from './errors';
import type { Part, ResumableStream } from './resumableStream';

/** A piece is small enough to arrive between two heartbeats on a poor link. */
const PIECE_BYTES = 64 << 10;
const PIECES_UNDER_WAY = 32;
/** A page must hold all of a file before the browser can save it. */
export const MAX_DOWNLOAD_BYTES = 1 << 30;

export type OnProgress = (done: number, total: number) => void;

async function next(stream: ResumableStream): Promise<Part> {
  const part = await stream.take((part) => part);
  if (part.case === 'failure') throw new DroverError(part.value.code, part.value.message);
  return part;
}

function outOfOrder(): DroverError {
  return new DroverError('out_of_turn', 'the node has broken the order of the copy');
}

export async function send(
  stream: ResumableStream,
  file: File,
  onProgress: OnProgress,
  mode = 0o644,
): Promise<void> {
  const modifiedUnixS = BigInt(Math.floor(file.lastModified / 1000));
  stream.push({
    case: 'entry',
    value: { mode, modifiedUnixS, kind: { case: 'file', value: BigInt(file.size) } },
  });
  stream.push({ case: 'end', value: {} });
  let offset = 0;
  let sum = sha256.create();
  const read = async (from: number, to: number): Promise<Uint8Array> =>
    new Uint8Array(await file.slice(from, Math.min(to, from + PIECE_BYTES)).arrayBuffer());
  for (let part = await next(stream); part.case !== 'end'; part = await next(stream)) {
    if (part.case !== 'have') throw outOfOrder();
    const had = Math.min(Number(part.value.length), file.size);
    for (let at = 0; at < had; at += PIECE_BYTES) sum.update(await read(at, had));
    const isStart = bytesToHex(sum.clone().digest()) === bytesToHex(part.value.sha256);
    offset = isStart ? had : 0;
    if (!isStart) sum = sha256.create();
  }
  stream.push({ case: 'begin', value: BigInt(offset) });
  // A node that has given up takes nothing more, and says why.
  const answer = next(stream);
  for (; offset < file.size; offset += PIECE_BYTES) {
    const [piece] = await Promise.all([
      read(offset, file.size),
      Promise.race([stream.untilPendingBelow(PIECES_UNDER_WAY), answer]),
    ]);
    sum.update(piece);
    stream.push({ case: 'bytes', value: piece });
    onProgress(Math.max(0, offset - stream.pendingCount * PIECE_BYTES), file.size);
  }
  stream.push({ case: 'sha256', value: sum.digest() });
  if ((await answer).case !== 'receipt') throw outOfOrder();
}

export async function receive(
  stream: ResumableStream,
  name: string,
  onProgress: OnProgress,
): Promise<Blob> {
  const first = await next(stream);
  const kind = first.case === 'entry' ? first.value.kind : undefined;
  if (kind?.case === 'leftOut') throw new DroverError('incomplete', kind.value);
  if (kind?.case !== 'file')
    throw new DroverError(
      'invalid',
      'the console fetches one file at a time; `drover cp` copies folders',
    );
  const size = Number(kind.value);
  const sum = sha256.create();
  const pieces = [] as Blob[];
  if (size > MAX_DOWNLOAD_BYTES)
    throw new DroverError('invalid', 'the console fetches at most 1 GiB; use `drover cp`');
  if ((await next(stream)).case !== 'end') throw outOfOrder();
  stream.push({ case: 'end', value: {} });
  if ((await next(stream)).case !== 'begin') throw outOfOrder();
  for (let done = 0; done < size;) {
    const part = await next(stream);
    if (part.case !== 'bytes') throw outOfOrder();
    done += part.value.length;
    if (done > size) throw outOfOrder();
    sum.update(part.value);
    pieces.push(new Blob([part.value.slice()]));
    onProgress(done, size);
  }
  const last = await next(stream);
  const digest = sum.digest();
  if (last.case !== 'sha256' || bytesToHex(last.value) !== bytesToHex(digest)) {
    throw new DroverError('bad_checksum', 'the file arrived with the wrong checksum; try again');
  }
  const bytes = BigInt(size);
  stream.push({
    case: 'receipt',
    value: { path: name, files: 1n, bytes, sentBytes: bytes, changed: true, sha256: digest },
  });
  return new Blob(pieces, { type: 'application/octet-stream' });
}
