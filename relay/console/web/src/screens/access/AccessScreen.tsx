import type { ReactNode } from 'react';

import { useMe } from '../../api/queries';
import { heading } from '../../text/format';
import { Page, Tabs } from '../../ui/Page';
import { Forbidden } from '../../ui/States';
import { Grants } from './Grants';
import { Invites } from './Invites';
import { People } from './People';
import { Policies } from './Policies';
import { Roles } from './Roles';
import { Tokens } from './Tokens';

const TABS: Record<string, () => ReactNode> = {
  people: People,
  grants: Grants,
  roles: Roles,
  tokens: Tokens,
  invites: Invites,
  policies: Policies,
};
const FOR_ADMINS = ['people', 'invites', 'policies'];

export function AccessScreen({ tab }: { tab?: string }): ReactNode {
  const { admin } = useMe();
  const [current, CurrentTab] =
    Object.entries(TABS).find(([name]) => name === tab) ??
    (admin ? ['people', People] : ['tokens', Tokens]);
  return (
    <Page title="Access" about="Who may do what, and where.">
      <Tabs
        label="Access"
        current={current}
        tabs={Object.keys(TABS).map((name) => [heading(name), `/access/${name}`])}
      />
      {admin || !FOR_ADMINS.includes(current) ? (
        <CurrentTab />
      ) : (
        <Forbidden>Only an admin manages {current}.</Forbidden>
      )}
    </Page>
  );
}
