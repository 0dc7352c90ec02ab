import type { MessageInitShape } from '@bufbuild/protobuf';
import { Access, type AuditEntry, type AuditRequestSchema } from '@proto/access_pb';
import { CirclePlay, Download, ScrollText } from 'lucide-react';
import { type ReactNode, useEffect, useState } from 'react';
import { Link, useSearchParams } from 'wouter';

import { access } from '../api/client';
import { DroverError } from '../api/errors';
import { useMe } from '../api/queries';
import { keepCallOpen } from '../api/socket';
import { cli } from '../text/cli';
import { inert, words } from '../text/format';
import { Action } from '../ui/Action';
import { Button, CliEquivalent } from '../ui/Button';
import { Fields, type FieldSpec, type Values } from '../ui/Fields';
import { save, useDebounced } from '../ui/hooks';
import { Badge, Page } from '../ui/Page';
import { Empty, Failed, Forbidden, Loading } from '../ui/States';
import { type Column, Table } from '../ui/Table';

const PAGE = 100;
const MAX_SHOWN = 6400;
/** They are named as the CLI's flags are. */
const FILTERS: FieldSpec[] = [
  { name: 'by', label: 'By' },
  { name: 'action', label: 'Action', placeholder: 'job, approve, recording' },
  { name: 'node', label: 'Node' },
  { name: 'job', label: 'Job' },
  { name: 'since', label: 'From (UTC)', placeholder: '2030-01-31' },
  { name: 'until', label: 'Before (UTC)', placeholder: '2030-01-31 14:00' },
  { name: 'grep', label: 'Any column has' },
];

/** Returns Unix milliseconds for a date or a time in UTC, and 0 for none. */
function momentOf(text = ''): bigint {
  if (!text.trim()) return 0n;
  const [, date, time = '00:00'] =
    /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?$/.exec(text.trim()) ?? [];
  const ms = date ? Date.parse(`${date}T${time}Z`) : NaN;
  if (Number.isNaN(ms))
    throw new DroverError('invalid', 'Write a date as 2030-01-31, or a time as 2030-01-31 14:00.');
  return BigInt(Math.max(ms, 1));
}

function requestOf(filters: Values): MessageInitShape<typeof AuditRequestSchema> {
  const { by = '', action, node = '', job = '', since, until, grep = '' } = filters;
  return {
    actor: by.trim(),
    actions: words(action),
    node: node.trim(),
    subject: job.trim(),
    sinceUnixMs: momentOf(since),
    beforeUnixMs: momentOf(until),
    text: grep,
  };
}

function Detail({ entry: { action, subject, detail } }: { entry: AuditEntry }): ReactNode {
  const isJob = /^j_[0-9a-z]{12}$/.test(subject);
  return (
    <div className="stack snug">
      <span className="row">
        {isJob ? (
          <Link className="mono" href={`/jobs/${subject}`}>
            {subject}
          </Link>
        ) : (
          subject && <span className="mono">{inert(subject)}</span>
        )}
        {isJob && action === 'recording' && (
          <Link className="row tight" href={`/replay/${subject}`}>
            <CirclePlay aria-hidden />
            Replay
          </Link>
        )}
      </span>
      {detail && <span className="soft">{inert(detail)}</span>}
    </div>
  );
}

const COLUMNS: Column<AuditEntry>[] = [
  { name: 'Who', kind: 'lead', cell: ({ actor }) => <strong>{inert(actor)}</strong> },
  {
    name: 'Action',
    kind: 'aside',
    cell: ({ action }) => (
      <Badge
        tone={
          /refuse|deny|failed|revoke/.test(action) ? 'bad' : action === 'approve' ? 'good' : 'quiet'
        }
      >
        {inert(action)}
      </Badge>
    ),
  },
  { name: 'What', cell: (entry) => <Detail entry={entry} /> },
  {
    name: 'Nodes',
    cell: ({ nodes }) => nodes && <span className="mono clamp">{inert(nodes)}</span>,
  },
  {
    name: 'When',
    cell: ({ atUnixMs }) => (
      <time>
        {new Date(Number(atUnixMs)).toLocaleString(undefined, {
          dateStyle: 'short',
          timeStyle: 'medium',
        })}
      </time>
    ),
  },
];

/** Shows the newest entry first. After a break it carries on from the last entry. */
function Entries({ filters }: { filters: string }): ReactNode {
  const [entries, setEntries] = useState<AuditEntry[]>();
  const [error, setError] = useState<unknown>();
  const [last, setLast] = useState(PAGE);
  useEffect(() => {
    const controller = new AbortController();
    let known = [] as AuditEntry[];
    let isCaughtUp = false;
    const follow = async (): Promise<void> => {
      const request = requestOf(Object.fromEntries(new URLSearchParams(filters)));
      await keepCallOpen(Access.method.audit, {
        signal: controller.signal,
        onOpen(writer) {
          writer.send({ ...request, last, after: known[0]?.number ?? 0n, follow: true });
          writer.finish();
        },
        onMessage(page) {
          known = [...page.entries.toReversed(), ...known].slice(0, last);
          isCaughtUp ||= page.caughtUp;
          if (isCaughtUp) setEntries(known);
        },
      });
    };
    follow().catch(setError);
    return () => controller.abort();
  }, [filters, last]);
  if (error) return <Failed error={error} />;
  if (!entries) return <Loading />;
  if (!entries.length) return <Empty icon={ScrollText} title="No entry matches" />;
  return (
    <>
      <Table
        label="Audit log"
        rows={entries}
        columns={COLUMNS}
        keyOf={(entry) => String(entry.number)}
        pageSize={MAX_SHOWN}
      />
      {entries.length === last && last < MAX_SHOWN && (
        <div className="buttons">
          <Button onPress={() => setLast(last * 2)}>Older</Button>
        </div>
      )}
    </>
  );
}

/**
 * Saves the log in the form of `drover audit --jsonl`, so that `drover audit --verify` reads it.
 */
async function download(values: Values): Promise<undefined> {
  const pages: string[] = [];
  const lineOf = ({
    number,
    atUnixMs,
    actor,
    action,
    subject,
    nodes,
    detail,
    hash,
  }: AuditEntry): string =>
    `${JSON.stringify({ number: Number(number), at: new Date(Number(atUnixMs)), actor, action, subject, nodes, detail, hash })}\n`;
  for await (const { entries } of access.audit(requestOf(values)))
    pages.push(entries.map(lineOf).join(''));
  save('audit.jsonl', new Blob(pages));
  return undefined;
}

export function Audit(): ReactNode {
  const me = useMe();
  const [search, setSearch] = useSearchParams();
  const values = Object.fromEntries(FILTERS.map(({ name }) => [name, search.get(name) ?? '']));
  const filters = useDebounced(String(search), 250);
  if (!me.may('AUDIT'))
    return (
      <Page title="Audit">
        <Forbidden>
          Reading the audit log needs the class <code>audit</code>.
        </Forbidden>
      </Page>
    );
  const flags = { ...values, action: words(values.action).join(',') };
  const exporting = (
    <Action
      label="Export"
      icon={Download}
      title="Export the audit log"
      about={
        <>
          Every entry that passes the filters. A page from the relay cannot vouch for the relay, so
          check the chain with <code>drover audit --verify</code>.
        </>
      }
      confirm="Download"
      command={() => cli(['audit'], { ...flags, jsonl: true })}
      run={() => download(values)}
    />
  );
  return (
    <Page title="Audit" about="Who did what, as it happens." actions={exporting}>
      <div className="filters">
        <Fields
          specs={FILTERS}
          values={values}
          onChange={(next) =>
            setSearch(
              Object.entries(next).filter(([, value]) => value),
              { replace: true },
            )
          }
        />
      </div>
      <Entries key={filters} filters={filters} />
      <CliEquivalent command={cli(['audit'], { ...flags, follow: true })} />
    </Page>
  );
}
