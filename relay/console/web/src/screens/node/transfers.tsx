// One upload or download at a time, and how it is going.

import { Outcome } from '@proto/common_pb';
import type { Node, NodeResult } from '@proto/operator_pb';
import { type ReactNode, useEffect, useRef, useState } from 'react';

import { operator } from '../../api/client';
import { type OnProgress, receive, send } from '../../api/copy';
import { type Order, start, until } from '../../api/jobs';
import { Tether } from '../../api/tether';
import { Trouble } from '../../api/trouble';
import { cli } from '../../text/cli';
import { bytes, inert } from '../../text/format';
import { isSettled, outcomeOf, toneOf, verdict } from '../../text/outcomes';
import { Button, Cli } from '../../ui/Button';
import { save } from '../../ui/hooks';
import { Failure, Notice } from '../../ui/States';

interface Transfer {
  name: string;
  command: string;
  progress?: [done: number, total: number];
  /** How it ended, if well. */
  word?: string;
  error?: unknown;
}

export interface Transfers {
  now?: Transfer;
  isBusy: boolean;
  upload(file: File, folder: string, onDone: () => void): void;
  download(path: string): void;
  cancel(): void;
}

export async function copy(
  order: Order,
  signal: AbortSignal,
  work: (tether: Tether) => Promise<void>,
): Promise<NodeResult> {
  const id = await start(order);
  let tether: Tether | undefined;
  try {
    const first = await until(id, (result) => outcomeOf(result) !== Outcome.WAITING, signal);
    tether = new Tether(id, first.nodeId);
    const ending = until(id, isSettled, signal);
    const working = work(tether);
    const last = await Promise.race([working.then(() => ending), ending]);
    if (toneOf(outcomeOf(last)) !== 'good') throw new Trouble('failed', verdict(last), id);
    // A node's word is not enough for a file to have arrived.
    if (order.operation !== 'upload')
      tether.close(new Trouble('not_received', 'the node ended the copy before all of it had arrived', id));
    if (order.operation !== 'upload') await working;
    return last;
  } catch (error) {
    await operator.cancel({ job: id }).catch(() => undefined);
    throw signal.aborted ? new Trouble('cancelled', 'cancelled; the job tells how far it came', id) : error;
  } finally {
    tether?.close();
  }
}

export function useTransfers({ name: selector }: Node): Transfers {
  const [now, setNow] = useState<Transfer>();
  const running = useRef<AbortController>(undefined);
  useEffect(() => () => running.current?.abort(), []);
  const begin = (
    transfer: Transfer,
    order: Order,
    work: (tether: Tether, onProgress: OnProgress) => Promise<void>,
    onDone: (result: NodeResult) => string,
  ): void => {
    running.current = new AbortController();
    setNow(transfer);
    copy(order, running.current.signal, (tether) =>
      work(tether, (...progress) => setNow((now) => now && { ...now, progress })),
    ).then(
      (result) => setNow({ ...transfer, word: onDone(result) }),
      (error: unknown) => setNow({ ...transfer, error }),
    );
  };
  return {
    now,
    isBusy: now !== undefined && !now.word && !now.error,
    cancel: () => running.current?.abort(),
    upload(file, path, onDone) {
      const transfer = { name: file.name, command: cli(['cp', `./${file.name}`, `${selector}:${path}`]) };
      const order = { selector, operation: 'upload', params: { path: `${path.replace(/\/$/, '')}/`, name: file.name } };
      begin(
        transfer,
        order,
        (tether, onProgress) => send(tether, file, onProgress),
        (result) => {
          onDone();
          return outcomeOf(result) === Outcome.UNCHANGED ? 'is there already' : 'is uploaded and checked';
        },
      );
    },
    download(path) {
      const name = path.split('/').pop() ?? '';
      const transfer = { name, command: cli(['cp', `${selector}:${path}`, '.']) };
      const work = async (tether: Tether, onProgress: OnProgress): Promise<void> =>
        save(name, await receive(tether, name, onProgress));
      begin(
        transfer,
        { selector, operation: 'download-files', params: { path } },
        work,
        () => 'is downloaded and checked',
      );
    },
  };
}

export function TransferState({ transfers: { now, isBusy, cancel } }: { transfers: Transfers }): ReactNode {
  if (!now) return null;
  const [done, total] = now.progress ?? [];
  return (
    <div className="stack">
      {isBusy && (
        <div className="card transfer">
          <span>
            {inert(now.name)}{' '}
            <span className="soft">
              {total ? `${bytes(done ?? 0)} of ${bytes(total)}` : 'waits for the node, or for approval'}
            </span>
          </span>
          <progress aria-label={inert(now.name)} value={done} max={total} />
          <Button onPress={cancel}>Cancel</Button>
        </div>
      )}
      {now.word && (
        <Notice tone="good">
          {inert(now.name)} {now.word}.
        </Notice>
      )}
      <Failure error={now.error} />
      <Cli command={now.command} />
    </div>
  );
}
