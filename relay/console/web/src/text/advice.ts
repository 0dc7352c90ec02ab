// An error is its cause and then, after a semicolon, a hint. Relays and nodes word the hint for a terminal, so here it is
// taken apart from the cause and worded for the console. A hint at something that only a terminal can do stays as it is.

/** Where the console has what a command has, by the command's first word. */
const PLACES: Record<string, string> = {
  approvals: 'Approvals',
  chat: 'Assistant',
  drift: 'Drift',
  file: 'the file’s list of backups',
  grant: 'Access › Grants',
  grants: 'Access › Grants',
  invite: 'Fleet › Add a node',
  invites: 'Access › Invites',
  job: 'the job’s page',
  jobs: 'History',
  label: 'the node’s Label',
  look: 'the node’s page',
  nodes: 'Fleet',
  people: 'Access › People',
  policy: 'Access › Policies',
  provider: 'Assistant › Providers',
  release: 'the device’s Release',
  revoke: 'the node’s Revoke',
  role: 'Access › Roles',
  secret: 'Secrets',
  token: 'Access › Tokens',
  totp: 'your account’s page',
  vault: 'Secrets',
  whoami: 'your account’s page',
};

/** The first that fits a hint takes its place. An empty one leaves only the cause. */
const HINTS: [RegExp, string][] = [
  [/^sign in again with `drover login`$/, ''],
  [/^ask somebody else to run `drover approve \S+`$/, 'somebody else finds it under Approvals'],
  [/^`drover job \S+ --cancel` aborts it$|^--cancel ends any job$/, 'Abort ends it'],
  [/^(.*)take it back with `drover job \S+ --undo`$/, '$1take it back with Undo'],
  [/^`drover job \S+ --undo`/, 'Undo takes back what remains'],
  [/^fetch it with `drover run --raw -- cat`$/, 'download it'],
  [/^take another, or `drover release .*$/, 'take another, or release it on its Overview'],
  [/^add --allow-protected to approve it$/, 'tick “Allow a protected change” to approve it'],
  [/^add --allow-protected$/, 'it needs a change that is approved as protected'],
  [/^add --replace .*$/, 'tick “Replace what is there”'],
  [/^add --user (\S+( or --user \S+)*)$/, 'set the user to $1'],
  [/^leave it out or upgrade$/, 'upgrade the node’s agent with `drover upgrade`'],
  [/^check --user$/, 'check the user'],
  [/^check --cwd$/, 'check the folder'],
  [/^allow more with --timeout$/, 'choose a longer time limit'],
  [/^add --keep-children$/, 'tick “Spare what it leaves running”'],
  [/^give it with --totp$/, ''],
  [/^put `audit` in a rule without --nodes.*$/, 'put `audit` in a rule that names no nodes'],
  [/^--wait-online .*$/, 'try again once it is back'],
  [/^.*(?<![\w-])--(force|any|id|script|tab|file|key-stdin)\b[^`]*$/, ''],
];

/** A few causes name a command or a flag themselves. */
const PHRASES: [RegExp, string][] = [
  [/awaits `drover approve` or `drover deny`/, 'awaits approval'],
  [/ with `drover approve \S+`/, ''],
  [/than --max-failures allows/, 'than were allowed'],
  [/until `drover drift SEL --accept`/, 'until it is accepted'],
  [/`drift --put-back`/, 'Put back'],
  [/an admin runs `drover people reset-password`/, 'an admin resets it under Access › People'],
];

function reworded(hint: string): string {
  const known = HINTS.find(([pattern]) => pattern.test(hint));
  if (known) return hint.replace(...known).replaceAll(' or --user ', ' or ');
  return hint.replace(/(\bruns? )?`drover ([a-z]+)(?: [^`]*)?`/g, (whole, run: string | undefined, command: string) => {
    if (!Object.hasOwn(PLACES, command)) return whole;
    return `${run?.replace('run', 'use') ?? ''}${PLACES[command]}`;
  });
}

export function inConsoleTerms(message: string): string {
  const plain = PHRASES.reduce((text, phrase) => text.replace(...phrase), message);
  const [cause, ...hints] = plain.split('; ');
  // What has several lines is a program's own output, and no hint of Drover's.
  return [cause, ...hints.map((hint) => (hint.includes('\n') ? hint : reworded(hint)))].filter(Boolean).join('; ');
}
