// Uploads and downloads. They belong to the page and not to a screen, so they go on wherever the
// person goes.

import { Outcome } from '@proto/common_pb';
import type { NodeResult } from '@proto/operator_pb';

import { isSettled, outcomeOf, toneOf, verdict } from '../text/outcomes';
import { operator } from './client';
import { type OnProgress, receive, send } from './copy';
import { type Sender, until } from './jobs';
import { Store } from './store';
import { Tether } from './tether';
import { pause, Trouble } from './trouble';

/** For a cancelled upload's last word, which waits behind the pieces that are under way. */
const ABANDON_PATIENCE_MS = 10_000;
/** For a node that has told of a failure to end its job as well. */
const ENDING_PATIENCE_MS = 3000;

export interface Transfer {
  /** The node's name, and the file's whole path there. */
  node: string;
  path: string;
  /** Only for an upload. */
  file?: File;
  progress?: [done: number, total: number];
  /** One of these is there once it has ended. */
  outcome?: Outcome;
  trouble?: Trouble;
  cancelling: AbortController;
}

type Place = Pick<Transfer, 'node' | 'path'>;
type Work = (tether: Tether, onProgress: OnProgress) => Promise<void>;

export const transfers = new Store<Transfer[]>([]);

export function isUnderWay({ outcome, trouble }: Transfer): boolean {
  return outcome === undefined && trouble === undefined;
}

export function nameOf({ path }: Place): string {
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
  work: (tether: Tether) => Promise<void>,
): Promise<NodeResult> {
  const { signal } = transfer.cancelling;
  const over = new AbortController();
  let tether: Tether | undefined;
  let ending: Promise<NodeResult> | undefined;
  const giveUp = (): void => {
    // A node keeps what it has of an interrupted upload, unless it hears that nobody will resume
    // it.
    if (transfer.file)
      tether?.push({ case: 'failure', value: { code: 'abandoned', message: 'it was cancelled' } });
    setTimeout(() => over.abort(), transfer.file ? ABANDON_PATIENCE_MS : 0);
  };
  try {
    const first = await until(id, (result) => outcomeOf(result) !== Outcome.WAITING, signal);
    tether = new Tether(id, first.nodeId);
    signal.addEventListener('abort', giveUp);
    ending = until(id, isSettled, over.signal);
    const working = work(tether);
    await Promise.race([working, ending]);
    const last = await ending;
    if (toneOf(outcomeOf(last)) !== 'good')
      throw new Trouble(last.report?.error?.code ?? 'failed', verdict(last), id);
    if (!transfer.file) {
      // A node's word is not enough for a file to have arrived.
      tether.close(
        new Trouble('not_received', 'the node ended the copy before all of it had arrived', id),
      );
      await working;
    }
    return last;
  } catch (error) {
    const ended = await Promise.race([ending?.catch(() => undefined), pause(ENDING_PATIENCE_MS)]);
    if (!ended) await operator.cancel({ job: id }).catch(() => undefined);
    throw signal.aborted
      ? new Trouble('cancelled', 'cancelled; the job tells how far it came', id)
      : error;
  } finally {
    over.abort();
    tether?.close();
  }
}

/**
 * Shows the transfer from its start until it is dismissed, or another begins after it has ended
 * well.
 */
async function track(
  wanted: Place & { file?: File },
  start: () => Promise<string>,
  work: Work,
): Promise<void> {
  const isSame = ({ node, path }: Place): boolean => node === wanted.node && path === wanted.path;
  if (transfers.get().some((other) => isSame(other) && isUnderWay(other)))
    throw new Trouble(
      'copying',
      `${nameOf(wanted)} is being copied already; wait for that, or cancel it`,
    );
  const transfer = { ...wanted, cancelling: new AbortController() };
  transfers.set([
    ...transfers.get().filter((other) => !isSame(other) && other.outcome === undefined),
    transfer,
  ]);
  const note = (news: Partial<Transfer>): void =>
    transfers.set(
      transfers
        .get()
        .map((other) => (other.cancelling === transfer.cancelling ? { ...other, ...news } : other)),
    );
  try {
    const result = await copy(await start(), transfer, (tether) =>
      work(tether, (...progress) => note({ progress })),
    );
    note({ outcome: outcomeOf(result) });
  } catch (error) {
    note({ trouble: Trouble.of(error) });
    throw error;
  }
}

/**
 * Unless it `replaces`, the node refuses it with the code `exists` where another file has that
 * path.
 */
export function upload(
  sender: Sender,
  { node, path }: Place,
  file: File,
  { replaces = false, mode = 0o644 } = {},
): Promise<void> {
  const name = nameOf({ node, path });
  // With the folder named apart, a folder that has the file's name is refused and not written into.
  const params = { path: path.slice(0, -name.length), name, keep_existing: !replaces || undefined };
  return track(
    { node, path, file },
    () => sender.start({ selector: node, operation: 'upload', params }),
    (tether, onProgress) => send(tether, file, onProgress, mode),
  );
}

export function download(
  sender: Sender,
  place: Place,
  onArrival: (content: Blob) => void,
): Promise<void> {
  return track(
    place,
    () =>
      sender.start({
        selector: place.node,
        operation: 'download-files',
        params: { path: place.path },
      }),
    async (tether, onProgress) => onArrival(await receive(tether, nameOf(place), onProgress)),
  );
}
