// A file for the assistant goes to the servers, for their owner alone, and never to the model.

import type { Node } from '@proto/operator_pb';

import { send } from '../../api/copy';
import { Trouble } from '../../api/trouble';
import { foldNames } from '../../text/names';
import { copy } from '../node/transfers';

const MAX_BYTES = 2 ** 31;
/** The page sends the file once for each. */
const MAX_SERVERS = 20;

/** Resolves with what the message should say of it. */
export async function attach(conversation: string, servers: Node[], file: File): Promise<string> {
  if (file.size > MAX_BYTES || servers.length > MAX_SERVERS)
    throw new Trouble(
      'invalid',
      `the console attaches at most 2 GiB, on at most ${MAX_SERVERS} servers; use \`drover cp\``,
    );
  const path = `/var/tmp/drover-${conversation}-${file.name.replace(/[^\w.-]/g, '_').slice(0, 200)}`;
  const [reached, missed]: [string[], string[]] = [[], []];
  let failure: unknown;
  for (const { id, name } of servers) {
    const order = { selector: id, operation: 'upload', params: { path } };
    await copy(order, new AbortController().signal, (tether) => send(tether, file, () => {}, 0o600)).then(
      () => reached.push(name),
      (error: unknown) => {
        missed.push(name);
        failure = error;
      },
    );
  }
  if (!reached.length) throw failure;
  return `[Attached: ${path} (${file.size} bytes), on ${foldNames(reached)}${missed.length ? `, but not on ${foldNames(missed)}` : ''}]`;
}
