import type { ListedPerson, TotpKey } from '@proto/people_pb';
import { KeyRound, LogOut, Smartphone } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Form } from 'react-aria-components';

import { operator, people } from '../api/client';
import { useDraft } from '../api/drafts';
import { refresh, useStored, useWhoAmI } from '../api/queries';
import { signOut } from '../api/session';
import { useStore } from '../api/store';
import { cli } from '../text/cli';
import { inert } from '../text/format';
import { className } from '../text/outcomes';
import { Action, showNothing } from '../ui/Action';
import { Button, CliEquivalent, Copyable } from '../ui/Button';
import { Field, type FieldSpec } from '../ui/Fields';
import { Badge, Facts, Page, Section } from '../ui/Page';
import { useSubmitOnce } from '../ui/press';
import { QrCode } from '../ui/QrCode';
import { Failure, Fetched } from '../ui/States';
import { SCREEN_READER, theme, THEMES } from '../ui/theme';
import { REVOKE_TOKENS, revokeTokensOf } from './access/leftoverTokens';

const CODE: FieldSpec = { name: 'code', label: 'A code from the app', type: 'otp', required: true };

async function setPassword(personId: string, values: Record<string, string>): Promise<ReactNode> {
  const { current, password, again, totp, revokeTokens } = values;
  if (password !== again) throw new Error('the two passwords differ, so nothing was changed');
  await operator.setPassword({ current, password, totp });
  if (revokeTokens) await revokeTokensOf(personId);
  return <p>Your password is changed, and your other sign-ins have ended.</p>;
}

/** The key is asked for only once a code has shown that the app has it. */
function Enrolment({
  totpKey: { secret, uri },
  onDone,
}: {
  totpKey: TotpKey;
  onDone(): void;
}): ReactNode {
  const [code, setCode] = useState('');
  const confirming = useSubmitOnce(async () => {
    await people.confirmTotp({ code });
    await refresh();
    onDone();
  });
  return (
    <Form
      className="card stack narrow"
      onSubmit={(event) => {
        event.preventDefault();
        confirming.trigger();
      }}
    >
      <p>
        Scan this with your authenticator app
        {uri.startsWith('otpauth:') && (
          <>
            , <a href={uri}>open it there</a>,
          </>
        )}{' '}
        or give it the key.
      </p>
      <QrCode label="The key as a QR code" text={uri} />
      <Copyable label="The key" text={secret} />
      <Field {...CODE} value={code} onChange={setCode} />
      <CliEquivalent command={cli(['totp', 'confirm', code.replaceAll(' ', '') || 'CODE'])} />
      <Failure error={confirming.error} />
      <div className="buttons">
        <Button type="submit" variant="primary" isPending={confirming.isPending}>
          Switch on
        </Button>
      </div>
    </Form>
  );
}

function SecondFactor({ isOn }: { isOn: boolean }): ReactNode {
  const [totpKey, setTotpKey] = useDraft<TotpKey | undefined>('second factor', undefined);
  const enrolling = useSubmitOnce(async () => setTotpKey(await people.enrolTotp({})));
  return (
    <Section title="Second factor">
      <p className="row" role="status">
        <Badge tone={isOn ? 'good' : 'warn'}>{isOn ? 'on' : 'off'}</Badge>
        {isOn ? 'Signing in needs a code from your app.' : 'Your password is enough to sign in.'}
      </p>
      {!isOn && totpKey && <Enrolment totpKey={totpKey} onDone={() => setTotpKey(undefined)} />}
      <Failure error={enrolling.error} />
      <div className="buttons">
        {!isOn && !totpKey && (
          <Button
            icon={Smartphone}
            isPending={enrolling.isPending}
            onPress={() => enrolling.trigger()}
          >
            Set up an app
          </Button>
        )}
        {isOn && (
          <Action
            label="Switch off"
            title="Switch the second factor off"
            about="Your password is then enough to sign in, and the app’s key is gone."
            fields={[CODE]}
            confirm="Switch off"
            isDanger
            command={({ code = '' }) => cli(['totp', 'remove', code.replaceAll(' ', '') || 'CODE'])}
            run={({ code }) => showNothing(people.removeTotp({ code }))}
          />
        )}
      </div>
    </Section>
  );
}

function Credentials({ account: { id, issuer, totp } }: { account: ListedPerson }): ReactNode {
  if (issuer)
    return <p>You sign in at {inert(issuer)}, which keeps your password and your second factor.</p>;
  return (
    <>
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
              ...(totp ? [{ ...CODE, name: 'totp' }] : []),
              REVOKE_TOKENS,
            ]}
            confirm="Change it"
            command={({ revokeTokens }) =>
              revokeTokens ? 'drover passwd --revoke-tokens' : 'drover passwd'
            }
            run={(values) => setPassword(id, values)}
          />
        </div>
      </Section>
      <SecondFactor isOn={totp} />
    </>
  );
}

export function Account(): ReactNode {
  const me = useWhoAmI().data;
  const account = useStored(['own account'], (signal) => people.readOwnAccount({}, { signal }));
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
      <CliEquivalent command="drover whoami" />
      <Fetched query={account}>{(account) => <Credentials account={account} />}</Fetched>
      <Section title="This browser">
        <div className="stack narrow">
          <Field
            label="Theme"
            options={THEMES}
            value={useStore(theme)}
            onChange={(name) => theme.set(name)}
          />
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
