import type { Conversation } from '@proto/assistant_pb';
import { ArrowRightLeft } from 'lucide-react';
import type { ReactNode } from 'react';

import { assistant } from '../../api/assistant';
import { cli } from '../../text/cli';
import { Action, showNothing } from '../../ui/Action';
import { useProviders } from './Providers';

/** Shows nothing when there is nowhere else to go. */
export function MoveConversation({ head }: { head: Conversation }): ReactNode {
  const providers = useProviders().data ?? [];
  const others = providers.filter(
    ({ name, url }) => name !== head.provider || url !== head.providerUrl,
  );
  if (others.length === 0) return null;
  return (
    <Action
      icon={ArrowRightLeft}
      title="Move to another provider"
      about="With your next message, that provider is sent the whole conversation, and all that the model has read."
      fields={[{ name: 'provider', label: 'Provider', options: others.map(({ name }) => name) }]}
      confirm="Move"
      command={({ provider }) => cli(['ask', head.id], { provider })}
      run={({ provider }) => showNothing(assistant.adjust({ conversation: head.id, provider }))}
    />
  );
}
