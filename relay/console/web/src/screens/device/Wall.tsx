import { Kind } from '@proto/common_pb';
import type { Node, NodeResult } from '@proto/operator_pb';
import { Globe, Send } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Form } from 'react-aria-components';
import { Link } from 'wouter';

import { useDraft } from '../../api/drafts';
import { type JobRequest, listOf, recordOf } from '../../api/jobs';
import { type CatalogueEntry, useCatalogue, useMe } from '../../api/queries';
import { commandOf } from '../../text/cli';
import { count, inert } from '../../text/format';
import { nodePath } from '../../text/names';
import { explanation, outcomeOf } from '../../text/outcomes';
import { Button, CliEquivalent } from '../../ui/Button';
import { Field, Fields, type Values } from '../../ui/Fields';
import { useDebounced, useRememberedParam } from '../../ui/hooks';
import { Page } from '../../ui/Page';
import { paramsOf, specsOf } from '../../ui/params';
import { useSubmitOnce } from '../../ui/press';
import { SelectorBox, useMatchedNodes } from '../../ui/SelectorBox';
import { Empty, Failure, Forbidden, Loading, Notice, RelayMessage } from '../../ui/States';
import { countOutcomes, OutcomeBadge, OutcomeCounts } from '../job/OutcomeCounts';
import { StateBadge } from '../node/parts';
import { isReachable, Picture } from './Picture';
import { addressOf } from './Toolbar';
import { useView } from './view';

const MAX_TILES = 24;
const SMALL = { max_width: 480, fps: 4 };
const FIRST = ['navigate', 'click', 'fill', 'press-key', 'scroll', 'back', 'reload'];
/** The CLI keeps their values out of history, or reads them from files. */
const NOT_HERE = [
  'set-cookie',
  'set-cookies',
  'load-session',
  'save-session',
  'play-script',
  'set-input-files',
  'control',
];

function Tile({ node, result }: { node: Node; result?: NodeResult }): ReactNode {
  const [epoch, setEpoch] = useState(0);
  const view = useView(node.name, isReachable(node) ? SMALL : undefined, epoch);
  const title = listOf(view.scene?.tabs)
    .map(recordOf)
    .find((tab) => tab.id === view.scene?.tab)?.title;
  return (
    <li className="card wall-tile">
      <Picture node={node} view={view} retry={() => setEpoch(epoch + 1)} />
      <div className="section-head">
        <Link href={nodePath(node)}>{inert(node.name)}</Link>
        {result ? <OutcomeBadge outcome={outcomeOf(result)} /> : <StateBadge node={node} />}
      </div>
      <small className="soft">
        {result?.report?.error ? <RelayMessage text={explanation(result)} /> : inert(title)}
      </small>
    </li>
  );
}

interface ComposerProps {
  methods: CatalogueEntry[];
  selector: string;
  devices: number;
  isPending: boolean;
  send(request: JobRequest): void;
}

function Composer({ methods, selector, devices, isPending, send }: ComposerProps): ReactNode {
  const [operation, setOperation] = useDraft('wall action', 'navigate');
  const [values, setValues] = useDraft<Values>(`wall ${operation}`, {});
  const schema = methods.find((method) => method.name === operation)?.params ?? {
    properties: {},
    required: [],
  };
  const request = {
    selector,
    operation,
    params: paramsOf(
      schema,
      values.url && operation === 'navigate' ? { ...values, url: addressOf(values.url) } : values,
    ),
  };
  const options = [...new Set([...FIRST, ...methods.map((method) => method.name).sort()])].filter(
    (name) => methods.some((method) => method.name === name),
  );
  const specs = specsOf(schema, ['timeout', 'tabId', 'document', 'color']).map((spec) => ({
    ...spec,
    hint: undefined,
    placeholder: spec.hint,
  }));
  return (
    <Form
      className="card stack"
      onSubmit={(event) => {
        event.preventDefault();
        send(request);
      }}
    >
      <div className="filters">
        <Field label="Action" options={options} value={operation} onChange={setOperation} />
        <Fields {...{ specs, values }} onChange={setValues} />
        <Button type="submit" variant="primary" icon={Send} isPending={isPending}>
          Send to {count(devices, 'device')}
        </Button>
      </div>
      <CliEquivalent command={commandOf(request)} />
    </Form>
  );
}

export function Wall(): ReactNode {
  const me = useMe();
  const [typed, setTyped] = useRememberedParam('on', 'wall on');
  const catalogue = useCatalogue();
  const selector = typed.trim() || 'all';
  const chosen = useMatchedNodes(selector, Kind.DEVICE);
  // Each tile is a job, so none is started for a selector that is still being typed.
  const devices = useMatchedNodes(useDebounced(selector, 400), Kind.DEVICE).nodes?.filter(
    (node) => node.kind === Kind.DEVICE,
  );
  const sending = useSubmitOnce((sender, request: JobRequest) => sender.carryOut(request));
  if (!me.may('PAGE_READ'))
    return (
      <Page title="Wall">
        <Forbidden>
          The wall needs the class <code>page-read</code>.
        </Forbidden>
      </Page>
    );
  const methods = catalogue.data?.operations.filter(
    (operation) => operation.method && !NOT_HERE.includes(operation.name),
  );
  const results = new Map(sending.data?.results.map((result) => [result.nodeId, result]));
  return (
    <Page title="Wall" about="Many browsers at once, and one action for all of them.">
      <SelectorBox label="Devices" value={typed} onChange={setTyped} chosen={chosen} isSearch />
      {!devices ? (
        <Loading />
      ) : !devices.length ? (
        <Empty icon={Globe} title="No device matches">
          A machine with Chromium joins with <code>DROVER_JOIN=TOKEN drover device</code>.
        </Empty>
      ) : (
        <>
          {methods && me.may('PAGE_ACT') && (
            <Composer
              {...{ methods, selector }}
              devices={chosen.nodes?.length ?? 0}
              isPending={sending.isPending}
              send={sending.trigger}
            />
          )}
          <Failure error={sending.error} />
          {sending.data && (
            <div className="row" role="status">
              <OutcomeCounts counts={countOutcomes(sending.data.results)} />
              <Link href={`/jobs/${sending.data.id}`}>See the results</Link>
            </div>
          )}
          {devices.length > MAX_TILES && (
            <Notice tone="warn">
              The first {MAX_TILES} of {devices.length} are shown. An action still goes to all.
            </Notice>
          )}
          <ul className="wall">
            {devices.slice(0, MAX_TILES).map((node) => (
              <Tile key={node.id} node={node} result={results.get(node.id)} />
            ))}
          </ul>
        </>
      )}
    </Page>
  );
}
