import { Operator } from '@proto/operator_pb';
import { type ReactNode, useEffect, useRef, useState } from 'react';

import { keepCallOpen } from '../../api/socket';
import { inert } from '../../text/format';

const KEPT_CHARS = 64_000;
const REDRAW_MS = 100;

/** Shows the end of what a running command has written. Its result then takes the place of this. */
export function LiveOutput({ job, nodeId }: { job: string; nodeId: string }): ReactNode {
  const [text, setText] = useState('');
  const box = useRef<HTMLPreElement>(null);
  useEffect(() => {
    const controller = new AbortController();
    const have = { stdout: 0n, stderr: 0n };
    const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
    let kept = '';
    let acknowledge = (): void => undefined;
    const timer = setInterval(() => setText(kept), REDRAW_MS);
    keepCallOpen(Operator.method.pipe, {
      signal: controller.signal,
      headers: { 'drover-job': job, 'drover-node': nodeId },
      onOpen(writer) {
        acknowledge = () => writer.send({ frame: { case: 'have', value: have } });
        acknowledge();
      },
      onMessage({ frame }) {
        if (frame.case === 'end') controller.abort();
        if (frame.case !== 'stdout' && frame.case !== 'stderr') return;
        const { offset, bytes } = frame.value;
        const cut = offset > have[frame.case] ? '\n[drover: cut here]\n' : '';
        kept = (kept + cut + decoders[frame.case].decode(bytes, { stream: true })).slice(
          -KEPT_CHARS,
        );
        have[frame.case] = offset + BigInt(bytes.length);
        acknowledge();
      },
      // The job's result tells all the same.
    }).catch(() => undefined);
    return () => {
      controller.abort();
      clearInterval(timer);
    };
  }, [job, nodeId]);
  useEffect(() => void box.current?.scrollTo(0, box.current.scrollHeight), [text]);
  return (
    <div className="output">
      <pre ref={box} tabIndex={0}>
        {inert(text) || 'No output so far.'}
      </pre>
    </div>
  );
}
