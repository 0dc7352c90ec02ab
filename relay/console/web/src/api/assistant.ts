// Conversations with the relay's assistant.

import { createClient } from '@connectrpc/connect';
import { Assistant, type ChatEntry, type Conversation } from '@proto/assistant_pb';
import type { UseQueryResult } from '@tanstack/react-query';
import { useEffect, useState } from 'react';

import { transport } from './client';
import { useStored } from './queries';
import { keepCallOpen } from './socket';

export const assistant = createClient(Assistant, transport);

export interface Transcript {
  /** This is absent until the whole conversation has arrived once. */
  head?: Conversation;
  entries: ChatEntry[];
  error?: unknown;
}

export function useConversation(id: string): Transcript {
  const [transcript, setTranscript] = useState<Transcript>({ entries: [] });
  useEffect(() => {
    const controller = new AbortController();
    const entries: ChatEntry[] = [];
    keepCallOpen(Assistant.method.followConversation, {
      signal: controller.signal,
      onOpen(writer) {
        writer.send({ name: id });
        writer.finish();
      },
      onMessage(update) {
        for (const entry of update.entries) entries[entry.number - 1] = entry;
        if (update.conversation)
          setTranscript({ head: update.conversation, entries: [...entries] });
      },
    }).catch((error: unknown) => setTranscript({ entries: [], error }));
    return () => controller.abort();
  }, [id]);
  return transcript;
}

export function useConversations(): UseQueryResult<Conversation[]> {
  return useStored(
    ['conversations'],
    async (signal) => (await assistant.listConversations({}, { signal })).conversations,
  );
}

/** Returns the conversations whose question is no job, and so is not among the pending jobs. */
export function useQuestions(): Conversation[] {
  return useConversations().data?.filter(({ waiting, waitingJob }) => waiting && !waitingJob) ?? [];
}
