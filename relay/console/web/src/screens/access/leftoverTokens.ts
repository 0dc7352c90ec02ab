// API tokens outlive the sign-in that made them, so a form that ends somebody's sign-ins offers to
// end those too.

import { access } from '../../api/client';
import type { FieldSpec } from '../../ui/Fields';

export const REVOKE_TOKENS: FieldSpec = {
  name: 'revokeTokens',
  label: 'Also revoke the API tokens, which outlive a sign-in',
  type: 'check',
};

export async function revokeTokensOf(personId: string): Promise<void> {
  const { tokens } = await access.listTokens({});
  for (const token of tokens.filter(({ creatorId }) => creatorId === personId)) {
    await access.revokeToken({ name: token.id });
  }
}
