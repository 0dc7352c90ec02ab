// A call that lasts, or goes both ways, on a WebSocket of its own. `relay/console/src/socket.rs`
// has the protocol.

import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';

import { DroverError } from './errors';
import { accessToken } from './session';
import { backOff } from './wait';

/** The relay speaks every 5 s. The rest is for a large message on a slow link. */
const SILENCE_TIMEOUT_MS = 25_000;
const PREFIX_BYTES = 5;

type Method<I extends DescMessage, O extends DescMessage> = Omit<DescMethod, 'input' | 'output'> & {
  input: I;
  output: O;
};

export interface CallWriter<I extends DescMessage> {
  send(message: MessageInitShape<I>): void;
  /** Nothing more will be sent. */
  finish(): void;
}

export interface Call<I extends DescMessage, O extends DescMessage> {
  signal: AbortSignal;
  headers?: Record<string, string>;
  onOpen(writer: CallWriter<I>): void;
  onMessage(message: MessageShape<O>): void;
}

function frame(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const framed = new Uint8Array(PREFIX_BYTES + bytes.length);
  new DataView(framed.buffer).setUint32(1, bytes.length);
  framed.set(bytes, PREFIX_BYTES);
  return framed;
}

/** Gives a function that takes bytes as they come, and passes each whole message on. */
function unframer(onMessage: (bytes: Uint8Array) => void): (piece: Uint8Array) => void {
  let rest = new Uint8Array();
  return (piece) => {
    const joined = new Uint8Array(rest.length + piece.length);
    joined.set(rest);
    joined.set(piece, rest.length);
    rest = joined;
    while (rest.length >= PREFIX_BYTES) {
      const end = PREFIX_BYTES + new DataView(rest.buffer, rest.byteOffset).getUint32(1);
      if (rest.length < end) return;
      onMessage(rest.subarray(PREFIX_BYTES, end));
      rest = rest.subarray(end);
    }
  };
}

function callOnce<I extends DescMessage, O extends DescMessage>(
  method: Method<I, O>,
  call: Call<I, O>,
  token: string,
): Promise<void> {
  if (call.signal.aborted) return Promise.resolve();
  return new Promise((resolve, reject) => {
    const socket = new WebSocket(
      `${location.origin.replace('http', 'ws')}/socket/${method.parent.typeName}/${method.name}`,
    );
    const controller = new AbortController();
    const listening = { signal: controller.signal };
    const end = (failure?: DroverError): void => {
      controller.abort();
      clearTimeout(watchdog);
      socket.close();
      if (failure) reject(failure);
      else resolve();
    };
    const endAsLost = (): void => end(DroverError.unreachable());
    let watchdog = setTimeout(endAsLost, SILENCE_TIMEOUT_MS);
    const take = unframer((bytes) => call.onMessage(fromBinary(method.output, bytes)));
    const send = (data: string | Uint8Array<ArrayBuffer>): void => {
      if (socket.readyState === WebSocket.OPEN) socket.send(data);
    };
    const receive = ({ data }: MessageEvent<string | ArrayBuffer>): void => {
      clearTimeout(watchdog);
      watchdog = setTimeout(endAsLost, SILENCE_TIMEOUT_MS);
      if (typeof data !== 'string') return take(new Uint8Array(data));
      const { code, message = '' } = JSON.parse(data) as { code?: string; message?: string };
      if (code !== undefined) end(code ? new DroverError(code, message) : undefined);
    };
    const begin = (): void => {
      send(JSON.stringify({ ...call.headers, authorization: `Bearer ${token}` }));
      call.onOpen({
        send: (message) => send(frame(toBinary(method.input, create(method.input, message)))),
        finish: () => send(new Uint8Array()),
      });
    };
    socket.binaryType = 'arraybuffer';
    socket.addEventListener('open', begin, listening);
    socket.addEventListener('message', receive, listening);
    socket.addEventListener('close', endAsLost, listening);
    call.signal.addEventListener('abort', () => end(), listening);
  });
}

/** Resolves when the relay ends the call well, or the signal fires. */
export async function openCall<I extends DescMessage, O extends DescMessage>(
  method: Method<I, O>,
  call: Call<I, O>,
): Promise<void> {
  const token = await accessToken();
  try {
    await callOnce(method, call, token);
  } catch (error) {
    if (DroverError.of(error).code !== 'not_signed_in') throw error;
    await callOnce(method, call, await accessToken(token));
  }
}

/** Opens the call again after each break, until the signal fires or the relay refuses it. */
export async function keepCallOpen<I extends DescMessage, O extends DescMessage>(
  method: Method<I, O>,
  call: Call<I, O> & { onBreak?(): void },
): Promise<void> {
  let failures = 0;
  const onMessage = (message: MessageShape<O>): void => {
    failures = 0;
    call.onMessage(message);
  };
  while (!call.signal.aborted) {
    await openCall(method, { ...call, onMessage }).catch((error: unknown) => {
      // A stream can be asked for just before its node has started it, or just after its end.
      if (!DroverError.of(error).isTransient && DroverError.of(error).code !== 'ended') throw error;
    });
    if (!call.signal.aborted) call.onBreak?.();
    await backOff(failures++, call.signal);
  }
}
