import { KeyRound, LogOut, Smartphone } from 'lucide-react';
import { type ReactNode, useState } from 'react';

import { operator, people } from '../api/client';
import { useWhoAmI } from '../api/queries';
import { signOut } from '../api/session';
import { useStore } from '../api/store';
import { inert } from '../text/format';
import { className } from '../text/outcomes';
import { Action, quietly } from '../ui/Action';
import { Button, Cli, Copyable } from '../ui/Button';
import { Field, type FieldSpec } from '../ui/Fields';
import { Facts, Page, Section } from '../ui/Page';
import { SCREEN_READER, theme, THEMES } from '../ui/theme';
import { REVOKE_TOKENS, revokeTokensOf } from './access/leftoverTokens';

const CODE: FieldSpec = { name: 'code', label: 'A code from the app', type: 'number', required: true };

async function setPassword(personId: string, values: Record<string, string>): Promise<ReactNode> {
  const { current, password, again, totp, revokeTokens } = values;
  if (password !== again) throw new Error('the two passwords differ, so nothing was changed');
  await operator.setPassword({ current, password, totp });
  if (revokeTokens) await revokeTokensOf(personId);
  return <p>Your password is changed, and your other sign-ins have ended.</p>;
}

async function enrol(): Promise<ReactNode> {
  const { secret, uri } = await people.enrolTotp({});
  return (
    <>
      <p>
        Give this key to your authenticator app
        {uri.startsWith('otpauth:') && (
          <>
            , or <a href={uri}>open it there</a>
          </>
        )}
        . Then switch it on with a code.
      </p>
      <Copyable label="The key" text={secret} />
    </>
  );
}

export function Account(): ReactNode {
  const me = useWhoAmI().data;
  const [reads, setReads] = useState(localStorage.getItem(SCREEN_READER) ?? '');
  return (
    <Page
      title={me?.name ?? ''}
      about="Your account"
      actions={
        <Button icon={LogOut} onPress={() => void signOut()}>
          Sign out
        </Button>
      }
    >
      <Facts
        facts={[
          ['Roles', inert(me?.roles.join('; '))],
          ['Groups', inert(me?.groups.join(', '))],
          ['Allowed somewhere', me?.classes.map(className).join(', ')],
        ]}
      />
      <Cli command="drover whoami" />
      <Section title="Password">
        <div className="buttons">
          <Action
            label="Change the password"
            icon={KeyRound}
            title="Change the password"
            about="Your other sign-ins end, also those in terminals."
            fields={[
              { name: 'current', label: 'Current password', type: 'password', required: true },
              { name: 'password', label: 'New password', type: 'password', required: true },
              { name: 'again', label: 'Again', type: 'password', required: true },
              { name: 'totp', label: 'A code from the app', hint: 'If you have a second factor', type: 'number' },
              REVOKE_TOKENS,
            ]}
            confirm="Change it"
            command={({ revokeTokens }) => (revokeTokens ? 'drover passwd --revoke-tokens' : 'drover passwd')}
            run={(values) => setPassword(me?.id ?? '', values)}
          />
        </div>
      </Section>
      <Section title="Second factor">
        <div className="buttons">
          <Action
            label="Make a key"
            icon={Smartphone}
            title="Make a key for an authenticator app"
            confirm="Make it"
            command={() => 'drover totp enrol'}
            run={enrol}
          />
          <Action
            label="Switch on"
            title="Switch the second factor on"
            fields={[CODE]}
            confirm="Switch on"
            command={({ code }) => `drover totp confirm ${code}`}
            run={({ code }) => people.confirmTotp({ code }).then(() => <p>Signing in now needs a code.</p>)}
          />
          <Action
            label="Switch off"
            title="Switch the second factor off"
            fields={[CODE]}
            confirm="Switch off"
            isDanger
            command={({ code }) => `drover totp remove ${code}`}
            run={({ code }) => quietly(people.removeTotp({ code }))}
          />
        </div>
      </Section>
      <Section title="This browser">
        <div className="stack narrow">
          <Field label="Theme" options={THEMES} value={useStore(theme)} onChange={(name) => theme.set(name)} />
          <Field
            label="Make terminals readable by a screen reader"
            type="check"
            value={reads}
            onChange={(value) => {
              localStorage.setItem(SCREEN_READER, value);
              setReads(value);
            }}
          />
        </div>
      </Section>
    </Page>
  );
}
