// How each upload and download is going, above whichever screen is open.

import { base64Encode } from '@bufbuild/protobuf/wire';
import { Outcome } from '@proto/common_pb';
import { X } from 'lucide-react';
import type { ReactNode } from 'react';
import { useLocation } from 'wouter';

import type { Sender } from '../../api/jobs';
import { useMe } from '../../api/queries';
import { useStore } from '../../api/store';
import { dismiss, isUnderWay, nameOf, type Transfer, transfers, upload } from '../../api/transfers';
import { cli } from '../../text/cli';
import { bytes, inert } from '../../text/format';
import { Action } from '../../ui/Action';
import { Button, CliEquivalent } from '../../ui/Button';
import { Failure, Notice } from '../../ui/States';

/** This is the most that a change can write, and so replace with a backup. */
const MAX_CHANGED_BYTES = 20 << 20;

function commandOf({ node, path, file }: Transfer): string {
  return cli(file ? ['cp', `./${file.name}`, `${node}:${path}`] : ['cp', `${node}:${path}`, '.']);
}

/** A change keeps a backup and shows a diff, so the file goes as one wherever it can. */
function Replace({ transfer, file }: { transfer: Transfer; file: File }): ReactNode {
  const { node, path } = transfer;
  const [, navigate] = useLocation();
  const mayChange = useMe().may('CHANGE') && file.size <= MAX_CHANGED_BYTES;
  const asChange = async (sender: Sender): Promise<void> => {
    const step = {
      step: 'write',
      path,
      base64: base64Encode(new Uint8Array(await file.arrayBuffer())),
      literal: true,
    };
    const id = await sender.start({
      selector: node,
      operation: 'change',
      params: { steps: [step] },
    });
    dismiss(transfer);
    navigate(`/jobs/${id}`);
  };
  return (
    <Action
      label="Replace"
      title={`Replace ${inert(path)} on ${inert(node)}`}
      about={({ backup }) =>
        backup
          ? 'You see the difference first, and nothing changes until you approve it.'
          : 'It is replaced at once, and what it holds now is gone for good.'
      }
      fields={
        mayChange
          ? [{ name: 'backup', label: 'Keep a backup', type: 'check', initial: 'true' }]
          : []
      }
      confirm="Replace"
      isDanger
      command={({ backup }) =>
        backup
          ? cli(['file', node, 'write', path], { from: `./${file.name}`, literal: true })
          : commandOf(transfer)
      }
      run={async ({ backup }, sender) => {
        // The upload takes the place of this question, and tells how it ends.
        await (backup ? asChange(sender) : upload(sender, transfer, file, { replaces: true }));
        return undefined;
      }}
    />
  );
}

function Progress({ transfer }: { transfer: Transfer }): ReactNode {
  const [done, total] = transfer.progress ?? [];
  const name = inert(nameOf(transfer));
  return (
    <div className="card transfer">
      <span>
        {name} {transfer.file ? 'to' : 'from'} {inert(transfer.node)}{' '}
        <span className="soft">
          {total ? `${bytes(done ?? 0)} of ${bytes(total)}` : 'waits for the node, or for approval'}
        </span>
      </span>
      <progress aria-label={name} value={done} max={total} />
      <Button onPress={() => transfer.cancelling.abort()}>Cancel</Button>
      <CliEquivalent command={commandOf(transfer)} />
    </div>
  );
}

function TransferResult({ transfer }: { transfer: Transfer }): ReactNode {
  const { node, file, outcome, failure } = transfer;
  const name = inert(nameOf(transfer));
  if (file && failure?.code === 'exists')
    return (
      <div className="notice warn section-head" role="alert">
        <span>
          {inert(node)} has another {name} there, so nothing was replaced.
        </span>
        <Replace {...{ transfer, file }} />
      </div>
    );
  if (failure) return <Failure error={failure} about={name} />;
  const ending =
    outcome === Outcome.UNCHANGED
      ? 'there already'
      : `${file ? 'uploaded' : 'downloaded'} and checked`;
  return (
    <Notice tone="good">
      {name} is {ending}.
    </Notice>
  );
}

export function Transfers(): ReactNode {
  const all = useStore(transfers);
  if (!all.length) return null;
  return (
    <section className="transfers stack" aria-label="Transfers">
      {all.map((transfer) => {
        const key = `${transfer.node}:${transfer.path}`;
        if (isUnderWay(transfer)) return <Progress key={key} transfer={transfer} />;
        return (
          <div key={key} className="ended">
            <TransferResult transfer={transfer} />
            <Button
              variant="plain"
              icon={X}
              aria-label={`Dismiss ${inert(nameOf(transfer))}`}
              onPress={() => dismiss(transfer)}
            />
          </div>
        );
      })}
    </section>
  );
}
