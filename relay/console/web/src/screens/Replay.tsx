import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex } from '@noble/hashes/utils.js';
import { useQuery } from '@tanstack/react-query';
import type { Terminal } from '@xterm/xterm';
import { Download, Pause, Play } from 'lucide-react';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { Link } from 'wouter';

import { streams } from '../api/client';
import { useBoard } from '../api/jobs';
import { Trouble } from '../api/trouble';
import { cli } from '../text/cli';
import { inert } from '../text/format';
import { Button, Cli } from '../ui/Button';
import { save } from '../ui/hooks';
import { Badge, Page, When } from '../ui/Page';
import { Fetched, Notice, Said } from '../ui/States';
import { openTerminal } from '../ui/terminal';

const MAX_PAUSE_S = 2;
const TICK_MS = 50;

type Event = [seconds: number, kind: string, data: string];

interface Recording {
  file: Blob;
  /** With long pauses shortened. The first is the terminal's size. */
  events: Event[];
  isSealed: boolean;
  shortfall: string;
}

function parse(text: string): Event[] {
  const [header, ...lines] = text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line) as unknown);
  const { width = 80, height = 24 } = (header ?? {}) as { width?: number; height?: number };
  let before = 0;
  let clock = 0;
  const shorten = ([seconds, kind, data]: Event): Event => {
    [before, clock] = [seconds, clock + Math.max(0, Math.min(MAX_PAUSE_S, seconds - before))];
    return [clock, kind, data];
  };
  return [[0, 'r', `${width}x${height}`], ...(lines as Event[]).map(shorten)];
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
        throw new Trouble(
          'altered',
          'the recording is not the one that the audit log names; it has been changed',
        );
      return { file, events: parse(await file.text()), isSealed: sealed !== '', shortfall };
    }
  }
  throw Trouble.unreachable();
}

/** Draws the recording as far as any moment. */
class Projector {
  private next = 0;

  constructor(
    private readonly terminal: Terminal,
    private readonly events: Event[],
  ) {}

  show(seconds: number): void {
    if ((this.events[this.next - 1]?.[0] ?? 0) > seconds) {
      this.terminal.write('\x1bc');
      this.next = 0;
    }
    for (let event; (event = this.events[this.next]) && event[0] <= seconds; this.next++) {
      const [columns = 80, rows = 24] = event[1] === 'r' ? event[2].split('x').map(Number) : [];
      if (event[1] === 'r')
        this.terminal.write('', () =>
          this.terminal.resize(Math.min(columns, 1000), Math.min(rows, 500)),
        );
      if (event[1] === 'o') this.terminal.write(event[2]);
    }
  }
}

function clock(seconds: number): string {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, '0')}`;
}

function Player({ events }: { events: Event[] }): ReactNode {
  const parent = useRef<HTMLDivElement>(null);
  const projector = useRef<Projector>(undefined);
  const length = Math.ceil((events.at(-1)?.[0] ?? 0) * 10) / 10;
  const [at, setAt] = useState(0);
  const [speed, setSpeed] = useState(1);
  const [isPaused, setPaused] = useState(false);
  const isPlaying = !isPaused && at < length;
  useEffect(() => {
    if (!parent.current) return undefined;
    const { terminal } = openTerminal(parent.current, true);
    terminal.attachCustomKeyEventHandler(() => false);
    projector.current = new Projector(terminal, events);
    return () => terminal.dispose();
  }, [events]);
  useEffect(() => projector.current?.show(at), [at, events]);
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
          look="primary"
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
  const board = useBoard(id).data;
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
        board && (
          <>
            {inert(board.job.operator)} on {inert(board.results[0]?.node)},{' '}
            <When ms={board.job.createdUnixMs} /> ·{' '}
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
                <Said text={shortfall} />
              </Notice>
            )}
            <Player events={events} />
          </>
        )}
      </Fetched>
      <Cli command={cli(['replay', id])} />
    </Page>
  );
}
