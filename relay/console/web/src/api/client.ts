// The relay's services over gRPC-Web, for calls that end soon.

import { Code, ConnectError, createClient, type Interceptor } from '@connectrpc/connect';
import { createGrpcWebTransport } from '@connectrpc/connect-web';
import { Access } from '@proto/access_pb';
import { Operator } from '@proto/operator_pb';
import { People } from '@proto/people_pb';
import { Plans } from '@proto/plans_pb';
import { Streams } from '@proto/streams_pb';

import { DroverError } from './errors';
import { accessToken } from './session';

const withAccessToken: Interceptor = (next) => async (request) => {
  // A request's messages can be read only once, and there is only ever one.
  const messages: unknown[] = [];
  if (request.stream) for await (const message of request.message) messages.push(message);
  const attempt = async (refused?: string): ReturnType<typeof next> => {
    const token = await accessToken(refused).catch((error: unknown) => {
      const { message, code } = DroverError.of(error);
      throw new ConnectError(message, Code.Unknown, { 'drover-code': code });
    });
    request.header.set('authorization', `Bearer ${token}`);
    try {
      return await next(
        request.stream ? ({ ...request, message: replay(messages) } as typeof request) : request,
      );
    } catch (error) {
      if (refused || DroverError.of(error).code !== 'not_signed_in') throw error;
      return attempt(token);
    }
  };
  return attempt();
};

async function* replay<T>(messages: T[]): AsyncGenerator<T> {
  yield* messages;
}

export const transport = createGrpcWebTransport({
  baseUrl: '/web',
  interceptors: [withAccessToken],
});

export const operator = createClient(Operator, transport);
export const access = createClient(Access, transport);
export const people = createClient(People, transport);
export const plans = createClient(Plans, transport);
export const streams = createClient(Streams, transport);
