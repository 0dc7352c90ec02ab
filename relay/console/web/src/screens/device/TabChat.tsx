// A chat with the device's own model, about one tab. It lasts as long as this page does.

import { Cpu, Square } from 'lucide-react';
import { type ReactNode, useState } from 'react';

import { useDraft } from '../../api/drafts';
import { listOf, type Params, recordOf } from '../../api/jobs';
import { useJobValue } from '../../api/looks';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Button, CliEquivalent, RetryButton } from '../../ui/Button';
import { MessageBox, Prose } from '../../ui/Chat';
import { Field } from '../../ui/Fields';
import { useSubmitOnce } from '../../ui/press';
import { Empty, Failure, Fetched, Loading } from '../../ui/States';

/** Each question is a job, whose body has a limit. */
const MAX_EARLIER_CHARS = 12_000;

interface Turn {
  question: string;
  reply: Params;
}

function earlier(turns: Turn[]): Params[] {
  const messages = turns.slice(-10).flatMap(({ question, reply }) => [
    { role: 'user', content: question },
    { role: 'assistant', content: inert(reply.response) },
  ]);
  while (JSON.stringify(messages).length > MAX_EARLIER_CHARS) messages.splice(0, 2);
  return messages;
}

function ToolSummary({ reply }: { reply: Params }): ReactNode {
  const steps = listOf(reply.steps).map(recordOf);
  const summary = steps.map(({ tool, ok }) => inert(tool) + (ok ? '' : ' (failed)')).join(', ');
  return (
    (summary || reply.completed === false) && (
      <small className="soft">
        {summary}
        {reply.completed === false && '; it ran out of steps'}
      </small>
    )
  );
}

function Turns({ device, tabId, mayAct }: Props): ReactNode {
  const [turns, setTurns] = useDraft<Turn[]>(`tab chat ${device} ${tabId}`, []);
  const [text, setText] = useDraft(`tab question ${device} ${tabId}`, '');
  const [acts, setActs] = useState('');
  const [plain, setPlain] = useState('');
  const modeParams = plain
    ? { context: 'page_text' }
    : { agent: true, allowActions: Boolean(acts) || undefined };
  const asking = useSubmitOnce(async (sender, question: string) => {
    const params = { prompt: question, messages: earlier(turns), tabId, ...modeParams };
    const reply = await sender.ask<Params>({ selector: device, operation: 'ai-infer', params });
    setTurns((turns) => [...turns, { question, reply }]);
    setText((text) => (text === question ? '' : text));
  });
  const stopping = useSubmitOnce((sender) =>
    sender.ask({ selector: device, operation: 'ai-cancel', params: {} }),
  );
  return (
    <div className="stack">
      <div className="stack" role="log" aria-label="The chat about this tab">
        {turns.map(({ question, reply }, index) => (
          <div key={index} className="stack">
            <Prose by="You" text={question} />
            <ToolSummary reply={reply} />
            <Prose text={inert(reply.response)} />
          </div>
        ))}
      </div>
      {asking.isPending && <Loading what="Answering" />}
      <Failure error={asking.error ?? stopping.error} />
      <MessageBox
        value={text}
        onChange={setText}
        isBusy={asking.isPending}
        onSend={() => asking.trigger(text)}
      >
        {asking.isPending && mayAct && (
          <Button icon={Square} onPress={() => stopping.trigger()}>
            Stop
          </Button>
        )}
      </MessageBox>
      <Field
        type="check"
        label="Only show it the page’s text"
        hint="For a model that calls no tools"
        value={plain}
        onChange={setPlain}
      />
      {mayAct && !plain && (
        <Field
          type="check"
          label="Let it click, type and navigate in this tab"
          value={acts}
          onChange={setActs}
        />
      )}
      <CliEquivalent
        command={cli(['browser', device, 'ai-infer'], { prompt: text, tab: tabId, ...modeParams })}
      />
    </div>
  );
}

interface Props {
  device: string;
  tabId: string;
  mayAct: boolean;
}

export default function TabChat(props: Props): ReactNode {
  const selector = props.device;
  const status = useJobValue({ selector, operation: 'ai-status', params: {} }, '');
  return (
    <Fetched query={status}>
      {({ loaded }) =>
        loaded ? (
          <Turns key={props.tabId} {...props} />
        ) : (
          <Empty
            icon={Cpu}
            title="This device has no model"
            action={<RetryButton onRetry={status.refetch}>Look again</RetryButton>}
          >
            Choose one with{' '}
            <code>{cli(['browser', selector, 'ai-load'], { model: 'ollama:qwen3' })}</code>
          </Empty>
        )
      }
    </Fetched>
  );
}
