// Uploads and downloads. They belong to the page and not to a screen, so they go on wherever the
// person goes.

import { Outcome } from '@proto/common_pb';
import type { NodeResult } from '@proto/operator_pb';

import { describeResult, isSettled, outcomeOf, toneOf } from '../text/outcomes';
import { operator } from './client';
import { type OnProgress, receive, send } from './copy';
import { DroverError } from './errors';
import { type Sender, waitForResult } from './jobs';
import { ResumableStream } from './resumableStream';
import { Store } from './store';
import { sleep } from './wait';

/**
 * A cancelled upload's last part has this long to leave, since it waits behind the pieces that are
 * under way.
 */
const ABANDON_TIMEOUT_MS = 10_000;
/** A node that has reported a failure has this long to end its job as well. */
const JOB_END_TIMEOUT_MS = 3000;

export interface Transfer {
  /** These are the node's name, and the file's absolute path there. */
  node: string;
  path: string;
  /** Only an upload has a file. */
  file?: File;
  progress?: [done: number, total: number];
  /** One of these is there once it has ended. */
  outcome?: Outcome;
  failure?: DroverError;
  cancelling: AbortController;
}

type RemoteFile = Pick<Transfer, 'node' | 'path'>;
type CopyWork = (stream: ResumableStream, onProgress: OnProgress) => Promise<void>;

export const transfers = new Store<Transfer[]>([]);

export function isUnderWay({ outcome, failure }: Transfer): boolean {
  return outcome === undefined && failure === undefined;
}

export function nameOf({ path }: RemoteFile): string {
  return path.split('/').pop() ?? '';
}

export function dismiss(transfer: Transfer): void {
  transfers.set(transfers.get().filter((other) => other !== transfer));
}

export function dropTransfers(): void {
  transfers.get().forEach(({ cancelling }) => cancelling.abort());
  transfers.set([]);
}

// Only leaving the page ends them, so the browser asks first.
addEventListener('beforeunload', (event) => {
  if (transfers.get().some(isUnderWay)) event.preventDefault();
});

/** Does the page's half of the copy that the job `id` is, and gives the job's result. */
async function copy(
  id: string,
  transfer: Transfer,
  work: (stream: ResumableStream) => Promise<void>,
): Promise<NodeResult> {
  const { signal } = transfer.cancelling;
  const controller = new AbortController();
  let stream: ResumableStream | undefined;
  let ending: Promise<NodeResult> | undefined;
  const abandon = (): void => {
    // A node keeps what it has of an interrupted upload, unless it hears that nobody will resume
    // it.
    if (transfer.file)
      stream?.push({ case: 'failure', value: { code: 'abandoned', message: 'it was cancelled' } });
    setTimeout(() => controller.abort(), transfer.file ? ABANDON_TIMEOUT_MS : 0);
  };
  try {
    const first = await waitForResult(
      id,
      (result) => outcomeOf(result) !== Outcome.WAITING,
      signal,
    );
    stream = new ResumableStream(id, first.nodeId);
    signal.addEventListener('abort', abandon);
    ending = waitForResult(id, isSettled, controller.signal);
    const working = work(stream);
    await Promise.race([working, ending]);
    const last = await ending;
    if (toneOf(outcomeOf(last)) !== 'good')
      throw new DroverError(last.report?.error?.code ?? 'failed', describeResult(last), id);
    if (!transfer.file) {
      // A node's word is not enough for a file to have arrived.
      stream.close(
        new DroverError('not_received', 'the node ended the copy before all of it had arrived', id),
      );
      await working;
    }
    return last;
  } catch (error) {
    const ended = await Promise.race([ending?.catch(() => undefined), sleep(JOB_END_TIMEOUT_MS)]);
    if (!ended) await operator.cancel({ job: id }).catch(() => undefined);
    throw signal.aborted
      ? new DroverError('cancelled', 'cancelled; the job tells how far it came', id)
      : error;
  } finally {
    controller.abort();
    stream?.close();
  }
}

/**
 * Shows the transfer from its start until it is dismissed, or another begins after it has ended
 * well.
 */
async function track(
  wanted: RemoteFile & { file?: File },
  start: () => Promise<string>,
  work: CopyWork,
): Promise<void> {
  const isSame = ({ node, path }: RemoteFile): boolean =>
    node === wanted.node && path === wanted.path;
  if (transfers.get().some((other) => isSame(other) && isUnderWay(other)))
    throw new DroverError(
      'copying',
      `${nameOf(wanted)} is being copied already; wait for that, or cancel it`,
    );
  const transfer = { ...wanted, cancelling: new AbortController() };
  transfers.set([
    ...transfers.get().filter((other) => !isSame(other) && other.outcome === undefined),
    transfer,
  ]);
  const update = (changes: Partial<Transfer>): void =>
    transfers.set(
      transfers
        .get()
        .map((other) =>
          other.cancelling === transfer.cancelling ? { ...other, ...changes } : other,
        ),
    );
  try {
    const result = await copy(await start(), transfer, (stream) =>
      work(stream, (...progress) => update({ progress })),
    );
    update({ outcome: outcomeOf(result) });
  } catch (error) {
    update({ failure: DroverError.of(error) });
    throw error;
  }
}

/**
 * Unless it `replaces`, the node refuses it with the code `exists` where another file has that
 * path.
 */
export function upload(
  sender: Sender,
  { node, path }: RemoteFile,
  file: File,
  { replaces = false, mode = 0o644 } = {},
): Promise<void> {
  const name = nameOf({ node, path });
  // With the folder named apart, a folder that has the file's name is refused and not written into.
  const params = { path: path.slice(0, -name.length), name, keep_existing: !replaces || undefined };
  return track(
    { node, path, file },
    () => sender.start({ selector: node, operation: 'upload', params }),
    (stream, onProgress) => send(stream, file, onProgress, mode),
  );
}

export function download(
  sender: Sender,
  remoteFile: RemoteFile,
  onArrival: (content: Blob) => void,
): Promise<void> {
  return track(
    remoteFile,
    () =>
      sender.start({
        selector: remoteFile.node,
        operation: 'download-files',
        params: { path: remoteFile.path },
      }),
    async (stream, onProgress) => onArrival(await receive(stream, nameOf(remoteFile), onProgress)),
  );
}
