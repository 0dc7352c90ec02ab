import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex } from '@noble/hashes/utils.js';
import { useQuery } from '@tanstack/react-query';
import type { Terminal } from '@xterm/xterm';
import { Download, Pause, Play } from 'lucide-react';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { Link } from 'wouter';

import { streams } from '../api/client';
import { DroverError } from '../api/errors';
import { useJobSnapshot } from '../api/jobs';
import { cli } from '../text/cli';
import { inert } from '../text/format';
import { Button, CliEquivalent } from '../ui/Button';
import { save } from '../ui/hooks';
import { Badge, Page, When } from '../ui/Page';
import { Fetched, Notice, RelayMessage } from '../ui/States';
import { openTerminal } from '../ui/terminal';

const MAX_PAUSE_S = 2;
const TICK_MS = 50;

type CastEvent = [seconds: number, kind: string, data: string];

interface Recording {
  file: Blob;
  /** Long pauses are shortened. The first event is the terminal's size. */
  events: CastEvent[];
  isSealed: boolean;
  shortfall: string;
}

function parse(text: string): CastEvent[] {
  const [header, ...lines] = text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line) as unknown);
  const { width = 80, height = 24 } = (header ?? {}) as { width?: number; height?: number };
  let before = 0;
  let clock = 0;
  const shorten = ([seconds, kind, data]: CastEvent): CastEvent => {
    clock += Math.max(0, Math.min(MAX_PAUSE_S, seconds - before));
    before = seconds;
    return [clock, kind, data];
  };
  return [[0, 'r', `${width}x${height}`], ...(lines as CastEvent[]).map(shorten)];
}

async function fetchRecording(job: string): Promise<Recording> {
  const pieces = [] as Uint8Array<ArrayBuffer>[];
  const sum = sha256.create();
  for await (const { piece } of streams.replay({ job })) {
    if (piece.case === 'lines') {
      sum.update(piece.value);
      pieces.push(piece.value.slice());
    } else if (piece.case === 'end') {
      const file = new Blob(pieces);
      const { sha256: sealed, shortfall } = piece.value;
      if (sealed && sealed !== bytesToHex(sum.digest()))
        throw new DroverError(
          'altered',
          'the recording is not the one that the audit log names; it has been changed',
        );
      return { file, events: parse(await file.text()), isSealed: sealed !== '', shortfall };
    }
  }
  throw DroverError.unreachable();
}

/** Draws the recording as far as any moment. */
class RecordingRenderer {
  private next = 0;

  constructor(
    private readonly terminal: Terminal,
    private readonly events: CastEvent[],
  ) {}

  show(seconds: number): void {
    if ((this.events[this.next - 1]?.[0] ?? 0) > seconds) {
      this.terminal.write('\x1bc');
      this.next = 0;
    }
    for (
      let event = this.events[this.next];
      event && event[0] <= seconds;
      event = this.events[this.next]
    ) {
      const [, kind, data] = event;
      if (kind === 'r') this.resize(data);
      if (kind === 'o') this.terminal.write(data);
      this.next++;
    }
  }

  /** The terminal is resized only once it has drawn all that came before. */
  private resize(size: string): void {
    const [columns = 80, rows = 24] = size.split('x').map(Number);
    this.terminal.write('', () =>
      this.terminal.resize(Math.min(columns, 1000), Math.min(rows, 500)),
    );
  }
}

function clock(seconds: number): string {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, '0')}`;
}

function Player({ events }: { events: CastEvent[] }): ReactNode {
  const parent = useRef<HTMLDivElement>(null);
  const renderer = useRef<RecordingRenderer>(undefined);
  const length = Math.ceil((events.at(-1)?.[0] ?? 0) * 10) / 10;
  const [at, setAt] = useState(0);
  const [speed, setSpeed] = useState(1);
  const [isPaused, setPaused] = useState(false);
  const isPlaying = !isPaused && at < length;
  useEffect(() => {
    if (!parent.current) return undefined;
    const { terminal } = openTerminal(parent.current, true);
    terminal.attachCustomKeyEventHandler(() => false);
    renderer.current = new RecordingRenderer(terminal, events);
    return () => terminal.dispose();
  }, [events]);
  useEffect(() => renderer.current?.show(at), [at, events]);
  useEffect(() => {
    const timer = isPlaying
      ? setInterval(() => setAt((at) => Math.min(length, at + (TICK_MS / 1000) * speed)), TICK_MS)
      : undefined;
    return () => clearInterval(timer);
  }, [isPlaying, speed, length]);
  const toggle = (): void => {
    if (at >= length) setAt(0);
    setPaused(isPlaying);
  };
  return (
    <>
      <div className="player">
        <Button
          variant="primary"
          icon={isPlaying ? Pause : Play}
          aria-label={isPlaying ? 'Pause' : 'Play'}
          onPress={toggle}
        />
        <input
          type="range"
          aria-label="Position"
          aria-valuetext={clock(at)}
          min={0}
          max={length}
          step={0.1}
          value={at}
          onChange={(event) => setAt(event.target.valueAsNumber)}
        />
        <span className="mono">
          {clock(at)} / {clock(length)}
        </span>
        <select
          aria-label="Speed"
          value={speed}
          onChange={(event) => setSpeed(Number(event.target.value))}
        >
          {[1, 2, 4, 16].map((option) => (
            <option key={option} value={option}>
              {option}×
            </option>
          ))}
        </select>
      </div>
      <div className="terminal-frame recorded">
        <div ref={parent} />
      </div>
    </>
  );
}

export default function Replay({ id }: { id: string }): ReactNode {
  // Each reading is audited, so it is never repeated by itself.
  const recording = useQuery({
    queryKey: ['replay', id],
    queryFn: () => fetchRecording(id),
    staleTime: Infinity,
    gcTime: 0,
  });
  const { data } = recording;
  const snapshot = useJobSnapshot(id).data;
  return (
    <Page
      title="Shell replay"
      badge={
        data && (
          <Badge tone={data.isSealed ? 'good' : 'busy'}>
            {data.isSealed ? 'checksum matches' : 'still recording'}
          </Badge>
        )
      }
      about={
        snapshot && (
          <>
            {inert(snapshot.job.operator)} on {inert(snapshot.results[0]?.node)},{' '}
            <When ms={snapshot.job.createdUnixMs} /> ·{' '}
            <Link className="mono" href={`/jobs/${id}`}>
              {id}
            </Link>
          </>
        )
      }
      actions={
        data && (
          <Button icon={Download} onPress={() => save(`${id}.cast`, data.file)}>
            Download
          </Button>
        )
      }
    >
      <Fetched query={recording}>
        {({ events, shortfall }) => (
          <>
            {shortfall && (
              <Notice tone="warn">
                <RelayMessage text={shortfall} />
              </Notice>
            )}
            <Player events={events} />
          </>
        )}
      </Fetched>
      <CliEquivalent command={cli(['replay', id])} />
    </Page>
  );
}
