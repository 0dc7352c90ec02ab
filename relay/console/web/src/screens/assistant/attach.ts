// A file for the assistant goes to the servers, for their owner alone, and never to the model.

import type { Node } from '@proto/operator_pb';

import { DroverError } from '../../api/errors';
import type { Sender } from '../../api/jobs';
import { upload } from '../../api/transfers';
import { foldNames } from '../../text/names';

const MAX_BYTES = 2 ** 31;
/** The page sends the file once for each. */
const MAX_SERVERS = 20;

/** Resolves with what the message should say of it. */
export async function attach(
  sender: Sender,
  conversation: string,
  servers: Node[],
  file: File,
): Promise<string> {
  if (file.size > MAX_BYTES || servers.length > MAX_SERVERS)
    throw new DroverError(
      'invalid',
      `the console attaches at most 2 GiB, on at most ${MAX_SERVERS} servers; use \`drover cp\``,
    );
  // A later file of the same name must not replace one that the conversation has spoken of.
  const mark = sender.idFor('f', file.name).id.slice(-4);
  const path = `/var/tmp/drover-${conversation}-${mark}-${file.name.replace(/[^\w.-]/g, '_').slice(0, 200)}`;
  const reached: string[] = [];
  const missed: string[] = [];
  let failure: unknown;
  for (const { name } of servers) {
    await upload(sender, { node: name, path }, file, { mode: 0o600 }).then(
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
