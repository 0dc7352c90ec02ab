// An error is its cause and then, after a semicolon, a hint. Relays and nodes word the hint for a
// terminal, so here it is taken apart from the cause and worded for the console. A hint at
// something that only a terminal can do stays as it is. A cause often quotes a program or a page,
// so only Drover's own sentences are known here, and each only as a whole.

/** This says where the console has what a command has, by the command's first word. */
const PLACES: Record<string, string> = {
  chat: 'Assistant',
  grants: 'Access › Grants',
  invites: 'Access › Invites',
  job: 'the job’s page',
  jobs: 'History',
  look: 'the node’s page',
  nodes: 'Fleet',
  people: 'Access › People',
  policy: 'Access › Policies',
  provider: 'Assistant › Providers',
  secret: 'Secrets',
  token: 'Access › Tokens',
  totp: 'your account’s page',
  vault: 'Secrets',
  whoami: 'your account’s page',
};

/** The most common hint says which command shows or makes something. */
const POINTER = /^`drover ([a-z]+)(?: [^`]*)?` ((?:lists|shows|says|makes|keeps|ends) [a-z ]+)$/;

/** The first that fits a hint takes its place. An empty one leaves only the cause. */
const HINTS: [RegExp, string][] = [
  [/^sign in again with `drover login`$/, ''],
  [/^give it with --totp$/, ''],
  [/^first run `drover totp remove CODE`$/, 'remove it first'],
  [/^ask an admin to run `drover grant \S+ ROLE`$/, 'ask an admin for one'],
  [/^ask somebody else to run `drover approve \S+`$/, 'somebody else finds it under Approvals'],
  [/^`drover job \S+ --cancel` aborts it$/, 'Abort ends it'],
  [/^--cancel ends any job$/, 'Abort ends it'],
  [
    /^look at the node, or take it back with `drover job \S+ --undo`$/,
    'look at the node, or take it back with Undo',
  ],
  [/^`drover job \S+ --undo` takes back what remains$/, 'Undo takes back what remains'],
  [/^give a job's id, from `drover jobs`$/, 'give a job’s id, from History'],
  [/^`drover file SEL restore` overwrites it$/, '“Restore a file” overwrites it'],
  [/^`--validate none` skips it$/, 'setting Validate to none skips it'],
  [/^fetch it with `drover run --raw -- cat`$/, 'download it'],
  [
    /^take another, or `drover release \S+ --force`$/,
    'take another, or release it on its Overview',
  ],
  [/^`drover release \S+` first$/, 'release it first'],
  [/^--force frees it all the same$/, ''],
  [/^add --allow-protected to approve it$/, 'tick “Allow a protected change” to approve it'],
  [/^add --allow-protected$/, 'it needs a change that is approved as protected'],
  [/^add --replace to make up a new one$/, 'tick “Replace what is there”'],
  [/^add --user (\S+( or --user \S+)*)$/, 'set the user to $1'],
  [/^name another user with --user$/, 'name another user'],
  [/^check --user$/, 'check the user'],
  [/^check --cwd$/, 'check the folder'],
  [/^allow more with --timeout$/, 'choose a longer time limit'],
  [
    /^to keep that, add --keep-children, or make it a service$/,
    'to keep that, tick “Spare what it leaves running”, or make it a service',
  ],
  [/^put one after `--`, or give --script FILE$/, ''],
  [/^--wait-online queues a job for it$/, 'try again once it is back'],
  [/^leave it out or upgrade$/, 'upgrade the node’s agent with `drover upgrade`'],
  [/^encode it, or use --file$/, 'encode it'],
  [/^use that one with --tab, or close it$/, 'use that one, or close it'],
  [/^name one with --node or --id$/, ''],
  [/^give (it one|the label) with `drover label`$/, 'give $1 with the node’s Label'],
  [/^use labels from `drover label`$/, 'use labels that an admin has given'],
  [
    /^choose another name, or free this one with `drover revoke \S+`$/,
    'choose another name, or revoke that node',
  ],
  [
    /^put `audit` in a rule without --nodes, with --add$/,
    'put `audit` in a rule that names no nodes',
  ],
  [
    /^put the other classes in a rule of their own, with --add$/,
    'put the other classes in a rule of their own',
  ],
  [
    /^`drover grants` and `drover token list` show by whom$/,
    'Access › Grants and Access › Tokens show by whom',
  ],
  [
    /^`drover token list` shows them\. Name somebody else's as PERSON\/NAME$/,
    'Access › Tokens shows them',
  ],
  [
    /^rights on the fleet's nodes come from `drover grant`$/,
    'rights on the fleet’s nodes come from Access › Grants',
  ],
  [
    /^put the old file back, or use `drover people reset-totp`$/,
    'put the old file back, or reset them under Access › People',
  ],
  [/^run `drover vault unlock`$/, 'unlock it under Secrets'],
  [
    /^an admin sets one up with `drover provider set`$/,
    'an admin sets one up under Assistant › Providers',
  ],
  [
    /^an admin runs `drover provider set \S+ --model NAME`$/,
    'an admin gives it one under Assistant › Providers',
  ],
  [/^give the key itself with --key-stdin$/, ''],
  [
    /^`drover ask \S+ --provider \S+` moves this conversation there$/,
    'move this conversation there',
  ],
  [/^`drover ask \S+ --provider NAME` moves it to another$/, 'move it to another'],
];

/** A few causes name a command or a flag themselves. */
const PHRASES: [RegExp, string][] = [
  [/it awaits `drover approve` or `drover deny`$/, 'it awaits approval'],
  [/(and must first agree to it) with `drover approve \S+`$/, '$1'],
  [/(the job had halted, with more failures) than --max-failures allows$/, '$1 than were allowed'],
  [/(it counts as drift) until `drover drift SEL --accept`$/, '$1 until it is accepted'],
  [/`drift --put-back` (will not repeat its reloads)/, 'Put back $1'],
  [
    /(If it is forgotten, an admin) runs `drover people reset-password`/,
    '$1 resets it under Access › People',
  ],
  [/(Failing that, they can) run `drover people reset-totp`/, '$1 reset it under Access › People'],
  [
    /run `drover revoke \S+` and then `drover rename \S+ \S+`(; labels, and)/,
    'revoke that one and then rename this one$1',
  ],
  [/^--grep: /, 'what is to be matched cannot be read: '],
];

function reworded(hint: string): string {
  const known = HINTS.find(([pattern]) => pattern.test(hint));
  if (known) return hint.replace(...known).replaceAll(' or --user ', ' or ');
  const [, command = '', tells] = POINTER.exec(hint) ?? [];
  return Object.hasOwn(PLACES, command) ? `${PLACES[command]} ${tells}` : hint;
}

export function inConsoleTerms(message: string): string {
  const plain = PHRASES.reduce((text, phrase) => text.replace(...phrase), message);
  const [, cause, hint] = /^(.*); (.+)$/s.exec(plain) ?? [];
  if (!hint) return plain;
  return [cause, reworded(hint)].filter(Boolean).join('; ');
}
