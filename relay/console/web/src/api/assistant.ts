// Conversations with the relay's assistant.

import { createClient } from '@connectrpc/connect';
import { Assistant, type ChatEntry, type Conversation } from '@proto/assistant_pb';
import type { UseQueryResult } from '@tanstack/react-query';
import { useEffect, useState } from 'react';

import { transport } from './client';
import { useStored } from './queries';
import { persist } from './socket';

export const assistant = createClient(Assistant, transport);

export interface Transcript {
  /** Absent until all has been heard once. */
  head?: Conversation;
  entries: ChatEntry[];
  error?: unknown;
}

export function useConversation(id: string): Transcript {
  const [transcript, setTranscript] = useState<Transcript>({ entries: [] });
  useEffect(() => {
    const over = new AbortController();
    const entries: ChatEntry[] = [];
    persist(Assistant.method.followConversation, {
      signal: over.signal,
      onOpen(line) {
        line.send({ name: id });
        line.finish();
      },
      onMessage(news) {
        for (const entry of news.entries) entries[entry.number - 1] = entry;
        if (news.conversation) setTranscript({ head: news.conversation, entries: [...entries] });
      },
    }).catch((error: unknown) => setTranscript({ entries: [], error }));
    return () => over.abort();
  }, [id]);
  return transcript;
}

export function useConversations(): UseQueryResult<Conversation[]> {
  return useStored(
    ['conversations'],
    async (signal) => (await assistant.listConversations({}, { signal })).conversations,
  );
}

/** Those whose question is no job, and so is not among the pending ones. */
export function useQuestions(): Conversation[] {
  return useConversations().data?.filter(({ waiting, waitingJob }) => waiting && !waitingJob) ?? [];
}
