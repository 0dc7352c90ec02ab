import { Outcome } from '@proto/common_pb';
import type { Node } from '@proto/operator_pb';
import type { Terminal } from '@xterm/xterm';
import { PhoneOff, SquareTerminal } from 'lucide-react';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { Form } from 'react-aria-components';
import { Link } from 'wouter';

import { operator } from '../../api/client';
import { useDraft } from '../../api/drafts';
import { DroverError } from '../../api/errors';
import { awaitsSecondPerson, type JobSnapshot, useJobSnapshot } from '../../api/jobs';
import { useMe } from '../../api/queries';
import { ResumableStream } from '../../api/resumableStream';
import { cli } from '../../text/cli';
import { describeResult, hasEnded, outcomeOf, wasOpened } from '../../text/outcomes';
import { Button, CliEquivalent } from '../../ui/Button';
import { Field } from '../../ui/Fields';
import { useDebounced, useRememberedParam } from '../../ui/hooks';
import { Badge } from '../../ui/Page';
import { useSubmitOnce } from '../../ui/press';
import { Failure, Fetched, Forbidden, Loading, Notice, RelayMessage } from '../../ui/States';
import { openTerminal } from '../../ui/terminal';

/** A phone's keyboard lacks these keys. */
const KEYS = {
  Esc: '\x1b',
  Tab: '\t',
  '^C': '\x03',
  '^D': '\x04',
  '↑': '\x1b[A',
  '↓': '\x1b[B',
  '←': '\x1b[D',
  '→': '\x1b[C',
};
const PIECE_BYTES = 16 << 10;

/**
 * Joins the two until either ends. The stream stays open until the job is over: closed at once, it
 * could lose the acknowledgement of the last output, for which the node waits.
 */
async function connect(terminal: Terminal, stream: ResumableStream): Promise<void> {
  const resize = (): void =>
    stream.push({ case: 'window', value: { columns: terminal.cols, rows: terminal.rows } });
  const type = (bytes: Uint8Array): void => {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES)
      stream.push({ case: 'bytes', value: bytes.subarray(at, at + PIECE_BYTES) });
  };
  resize();
  terminal.onResize(resize);
  terminal.onData((text) => type(new TextEncoder().encode(text)));
  terminal.onBinary((text) => type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
  for (let isOpen = true; isOpen;) {
    isOpen = await stream.take(async (part) => {
      if (part.case === 'bytes')
        await new Promise<void>((drawn) => terminal.write(part.value, drawn));
      return part.case === 'bytes';
    });
  }
}

function TerminalScreen({
  job,
  nodeId,
  isOver,
}: {
  job: string;
  nodeId: string;
  isOver: boolean;
}): ReactNode {
  const parent = useRef<HTMLDivElement>(null);
  const outside = useRef<HTMLDivElement>(null);
  const ends = useRef<{ terminal: Terminal; stream: ResumableStream }>(undefined);
  const [isLinked, setLinked] = useState(true);
  const [failure, setFailure] = useState<DroverError>();
  useEffect(() => {
    if (!parent.current) return undefined;
    const { terminal, fit } = openTerminal(parent.current);
    const stream = new ResumableStream(job, nodeId);
    const sizes = new ResizeObserver(fit);
    ends.current = { terminal, stream };
    terminal.attachCustomKeyEventHandler((event) => {
      if (event.key === 'Escape' && event.shiftKey) outside.current?.focus();
      return !(event.key === 'Escape' && event.shiftKey);
    });
    fit();
    sizes.observe(parent.current);
    terminal.focus();
    stream.linked.subscribe(() => setLinked(stream.linked.get()));
    connect(terminal, stream).catch((error: unknown) => setFailure(DroverError.of(error)));
    return () => {
      sizes.disconnect();
      stream.close();
      terminal.dispose();
    };
  }, [job, nodeId]);
  useEffect(() => {
    // The last output can follow the job's end.
    const timer = isOver ? setTimeout(() => ends.current?.stream.close(), 3000) : undefined;
    return () => clearTimeout(timer);
  }, [isOver]);
  const isBroken = useDebounced(!isLinked, 1000);
  const hangUp = (): void =>
    void (isLinked
      ? ends.current?.stream.push({ case: 'end', value: {} })
      : operator.cancel({ job }));
  return (
    <>
      {!isOver && failure && <Failure error={failure} />}
      <div className="terminal-frame">
        <div ref={parent} className="terminal-screen" />
      </div>
      {!isOver && (
        <div className="section-head" ref={outside} tabIndex={-1}>
          <div className="buttons keys">
            {Object.entries(KEYS).map(([name, text]) => (
              <Button
                key={name}
                preventFocusOnPress
                excludeFromTabOrder
                onPress={() => ends.current?.terminal.input(text)}
              >
                {name}
              </Button>
            ))}
          </div>
          <span className="row soft">
            {failure ? (
              <Badge tone="quiet">detached</Badge>
            ) : isBroken ? (
              <Badge tone="warn">reconnecting</Badge>
            ) : (
              <Badge tone="good">recorded</Badge>
            )}
            <span className="with-keyboard">Shift+Esc leaves the terminal</span>
          </span>
          <Button icon={PhoneOff} onPress={hangUp}>
            Hang up
          </Button>
        </div>
      )}
    </>
  );
}

function ShellSession({
  snapshot: {
    job,
    results: [result],
  },
  node,
  onNew,
}: {
  snapshot: JobSnapshot;
  node: Node;
  onNew(): void;
}): ReactNode {
  const isOver = result !== undefined && hasEnded(result);
  const isRunning = result !== undefined && !isOver && outcomeOf(result) !== Outcome.WAITING;
  const [wasRunning, setWasRunning] = useState(false);
  if (isRunning && !wasRunning) setWasRunning(true);
  // The address must not pass one node's shell off as another's.
  if (job.body?.operation !== 'shell' || result?.nodeId !== node.id)
    return (
      <div className="section-head">
        <Failure error={new Error(`that job is no shell on ${node.name}`)} />
        <Button onPress={onNew}>New shell</Button>
      </div>
    );
  return (
    <>
      {wasRunning && <TerminalScreen job={job.id} nodeId={node.id} isOver={isOver} />}
      {!wasRunning && !isOver && (
        <Loading
          what={
            awaitsSecondPerson(job)
              ? 'Waiting for a second person to approve this shell'
              : 'Opening'
          }
        />
      )}
      {isOver && (
        <div className="section-head">
          {wasOpened(result) ? (
            <Notice tone="quiet">
              The shell has ended: <RelayMessage text={describeResult(result)} />.{' '}
              <Link href={`/replay/${job.id}`}>Replay it</Link>
            </Notice>
          ) : (
            <Notice tone="bad">
              No shell was opened: <RelayMessage text={describeResult(result)} />.
            </Notice>
          )}
          <Button variant="primary" autoFocus onPress={onNew}>
            New shell
          </Button>
        </div>
      )}
      {!isOver && <CliEquivalent command={cli(['shell'], { attach: job.id })} />}
    </>
  );
}

function Attached({ id, node, onNew }: { id: string; node: Node; onNew(): void }): ReactNode {
  const snapshot = useJobSnapshot(id);
  return (
    <>
      <Fetched query={snapshot} what="Opening">
        {(snapshot) => <ShellSession {...{ snapshot, node, onNew }} />}
      </Fetched>
      {snapshot.error && (
        <div className="buttons">
          <Button onPress={onNew}>New shell</Button>
        </div>
      )}
    </>
  );
}

/**
 * The job is in the address, and is remembered for the node, so a reload or a return to this tab
 * takes the same shell up again.
 */
export default function Shell({ node }: { node: Node }): ReactNode {
  const [id, setId] = useRememberedParam('job', `shell ${node.id}`);
  const [user, setUser] = useDraft(`shell user ${node.id}`, '');
  const me = useMe();
  const opening = useSubmitOnce(async (sender) => {
    const params = { term: 'xterm-256color', user: user.trim() || undefined };
    setId(await sender.start({ selector: node.name, operation: 'shell', params }));
  });
  if (id) return <Attached key={id} id={id} node={node} onNew={() => setId('')} />;
  if (!me.may('SHELL'))
    return (
      <Forbidden>
        A terminal needs the class <code>shell</code>.
      </Forbidden>
    );
  return (
    <Form
      className="card stack narrow"
      onSubmit={(event) => {
        event.preventDefault();
        opening.trigger();
      }}
    >
      <p className="soft">
        The shell is recorded. It outlasts a lost connection, and waits 15 minutes for you if you
        leave.
      </p>
      <Field
        label="As user"
        hint="The agent’s own, unless given"
        type="code"
        value={user}
        onChange={setUser}
      />
      <CliEquivalent command={cli(['shell', node.name], { user: user.trim() })} />
      <Failure error={opening.error} />
      <div className="buttons">
        <Button type="submit" variant="primary" icon={SquareTerminal} isPending={opening.isPending}>
          Open a shell
        </Button>
      </div>
    </Form>
  );
}
