// A chat with the device's own model, about one tab. It lasts as long as this page does.

import { useMutation, useQuery } from '@tanstack/react-query';
import { Cpu, Square } from 'lucide-react';
import { type ReactNode, useState } from 'react';

import { ask, listOf, type Params, recordOf } from '../../api/jobs';
import { queries } from '../../api/queries';
import { cli } from '../../text/cli';
import { inert } from '../../text/format';
import { Button, Cli } from '../../ui/Button';
import { MessageBox, Prose } from '../../ui/Chat';
import { Field } from '../../ui/Fields';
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

function Work({ reply }: { reply: Params }): ReactNode {
  const steps = listOf(reply.steps).map(recordOf);
  const told = steps.map(({ tool, ok }) => inert(tool) + (ok ? '' : ' (failed)')).join(', ');
  return (
    (told || reply.completed === false) && (
      <small className="soft">
        {told}
        {reply.completed === false && '; it ran out of steps'}
      </small>
    )
  );
}

function Turns({ device, tabId, mayAct }: Props): ReactNode {
  const queryKey = ['tab chat', device, tabId];
  const { data: turns } = useQuery({
    queryKey,
    queryFn: (): Turn[] => [],
    initialData: [],
    staleTime: Infinity,
    gcTime: Infinity,
  });
  const [text, setText] = useState('');
  const [acts, setActs] = useState('');
  const [plain, setPlain] = useState('');
  const manner = plain ? { context: 'page_text' } : { agent: true, allowActions: Boolean(acts) || undefined };
  const asking = useMutation({
    async mutationFn(question: string) {
      const params = { prompt: question, messages: earlier(turns), tabId, ...manner };
      const reply = await ask<Params>({ selector: device, operation: 'ai-infer', params });
      queries.setQueryData<Turn[]>(queryKey, (turns = []) => [...turns, { question, reply }]);
      setText((text) => (text === question ? '' : text));
    },
  });
  const stopping = useMutation({ mutationFn: () => ask({ selector: device, operation: 'ai-cancel', params: {} }) });
  return (
    <div className="stack">
      <div className="stack" role="log" aria-label="The chat about this tab">
        {turns.map(({ question, reply }, index) => (
          <div key={index} className="stack">
            <Prose by="You" text={question} />
            <Work reply={reply} />
            <Prose text={inert(reply.response)} />
          </div>
        ))}
      </div>
      {asking.isPending && <Loading what="Answering" />}
      <Failure error={asking.error ?? stopping.error} />
      <MessageBox value={text} onChange={setText} isBusy={asking.isPending} onSend={() => asking.mutate(text)}>
        {asking.isPending && mayAct && (
          <Button icon={Square} onPress={() => stopping.mutate()}>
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
        <Field type="check" label="Let it click, type and navigate in this tab" value={acts} onChange={setActs} />
      )}
      <Cli command={cli(['browser', device, 'ai-infer'], { prompt: text, tab: tabId, ...manner })} />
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
  const status = useQuery({
    queryKey: ['model', selector],
    queryFn: () => ask<Params>({ selector, operation: 'ai-status', params: {} }),
    retry: false,
  });
  return (
    <Fetched query={status}>
      {({ loaded }) =>
        loaded ? (
          <Turns key={props.tabId} {...props} />
        ) : (
          <Empty
            icon={Cpu}
            title="This device has no model"
            action={<Button onPress={() => void status.refetch()}>Look again</Button>}
          >
            Choose one with <code>{cli(['browser', selector, 'ai-load'], { model: 'ollama:qwen3' })}</code>
          </Empty>
        )
      }
    </Fetched>
  );
}
