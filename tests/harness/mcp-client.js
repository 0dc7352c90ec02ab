// The official SDK's client, with `use`, which calls a tool and takes its answer apart.

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

export async function connect(t, transport) {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(transport);
  t.after(() => client.close());
  client.use = async (name, args = {}) => {
    const { content, isError } = await client.callTool({ name, arguments: args });
    const [head, text] = content
      .filter((block) => block.type === 'text')
      .map((block) => block.text);
    return {
      ...JSON.parse(head),
      text,
      isError,
      images: content.filter((block) => block.type === 'image'),
    };
  };
  return client;
}

export const onStdio = (t, fleet, ...flags) =>
  connect(
    t,
    new StdioClientTransport({
      command: 'drover',
      args: ['mcp', ...flags],
      ...fleet.options('home'),
    }),
  );
export const onHttp = (t, url, token) =>
  connect(
    t,
    new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { authorization: `Bearer ${token}` } },
    }),
  );
