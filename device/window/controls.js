// Draws the device's controls, and passes on what the person presses. Others' words go in only as
// text.

/** @typedef {{who: string, what: string, atMs: number}} Visitor */
/** @typedef {{id: string, name: string, address: string, key?: boolean, code?: string, scope?: string}} Client */
/**
 * @typedef {object} Status
 * @property {'active' | 'paused' | 'stopped'} mode
 * @property {string} access
 * @property {string | null} relay
 * @property {string | null} transport
 * @property {string | null} trouble
 * @property {string | null} account
 * @property {boolean} personal
 * @property {boolean} signed_out
 */
/**
 * @typedef {object} State
 * @property {string} name
 * @property {Status} status
 * @property {{running: Visitor[], last: Visitor | null}} visits
 * @property {number} controlLastsMs
 * @property {string} notice
 * @property {{text: string, field: string | null} | null} prompt
 * @property {{url: string, pairings: {requests: Client[], clients: Client[]}} | null} lan
 */

const MODES = {
  active: 'Remote work is allowed',
  paused: 'Paused: new work is refused',
  stopped: 'Stopped: work is cancelled and the link is down',
};

/** @type {State | undefined} */
let shown;

/** @param {string} id */
function part(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** @param {object} message */
function tell(message) {
  Reflect.get(globalThis, 'tellDevice')(JSON.stringify(message));
}

/** @param {Status} status */
function linkText({ relay, transport, trouble, mode, signed_out: signedOut }) {
  if (!relay) return 'No relay';
  if (transport) return `Linked to ${relay} over ${transport}`;
  if (mode === 'stopped' || signedOut) return `Not linked to ${relay}`;
  return trouble ? `No link: ${trouble}` : `Linking to ${relay}`;
}

/** @param {Status} status */
function accountText({ relay, personal, account, signed_out: signedOut }) {
  if (!personal) return relay ? 'This device belongs to the fleet' : 'None';
  if (signedOut) return 'Signed out';
  return account ? `Signed in as ${account}` : 'Signed in';
}

/** @param {State} state */
function controlText({ visits: { running, last }, controlLastsMs }) {
  if (running.length > 0)
    return [...new Set(running.map(({ who, what }) => `${who} (${what})`))].join(', ');
  if (!last) return 'Nobody';
  const when = new Date(last.atMs).toLocaleTimeString();
  return `${Date.now() - last.atMs < controlLastsMs ? last.who : `Nobody; last ${last.who}`} (${last.what} at ${when})`;
}

/**
 * @param {string} text
 * @param {[label: string, order: string, key?: string][]} choices
 * @param {string} id
 */
function row(text, choices, id) {
  const item = document.createElement('li');
  item.append(Object.assign(document.createElement('p'), { textContent: text }));
  for (const [textContent, order, accessKey = ''] of choices) {
    const onclick = () => tell({ press: 'pairing', order: { order, id } });
    item.append(
      Object.assign(document.createElement('button'), { textContent, accessKey, onclick }),
    );
  }
  return item;
}

/** @param {NonNullable<State['lan']>} lan */
function renderLan({ url, pairings: { requests, clients } }) {
  part('address').textContent = `Serving ${url}`;
  part('requests').replaceChildren(
    ...requests.map(({ id, name, address, key, code }, index) => {
      // With several asking, a key could answer one that the person has not read.
      const [no, once, always] = requests.length === 1 && index === 0 ? 'noa' : '';
      /** @type {[string, string, string?][]} */
      const choices = [
        ['No', 'no', no],
        ['Once', 'once', once],
        ['Always', 'always', always],
      ];
      const asking = `“${name}” at ${address} asks to control this browser`;
      // The answer names the code, so that it holds for no other request than the one shown.
      if (code) return row(`${asking}. Let it in only if it shows the code ${code}`, choices, code);
      return row(`${asking}${key ? ', with a computer key' : ''}`, choices, id);
    }),
  );
  part('clients').replaceChildren(
    ...clients.map(({ id, name, scope }) => {
      const terms =
        scope === 'session' || scope === 'once'
          ? ' until this device restarts'
          : scope === 'account'
            ? ' by your account'
            : '';
      return row(`“${name}” is paired${terms}`, [['Revoke', 'revoke']], id);
    }),
  );
}

/** @param {State} state */
function render(state) {
  const { name, status, notice, prompt, lan } = state;
  const asking = prompt?.field
    ? 'signing in'
    : lan?.pairings.requests.length
      ? 'a request to pair'
      : '';
  document.title = [`Drover ${name}: ${status.mode}`, accountText(status), asking]
    .filter(Boolean)
    .join(' · ');
  part('name').textContent = name;
  part('mode').textContent =
    MODES[status.mode] + (status.access === 'read-only' ? ' (read-only)' : '');
  part('mode').className = status.mode;
  part('pause').disabled = status.mode !== 'active';
  part('resume').disabled = status.mode === 'active';
  part('stop').disabled = status.mode === 'stopped';
  part('notice').textContent = notice;
  part('control').textContent = controlText(state);
  part('link').textContent = linkText(status);
  part('account').textContent = accountText(status);
  part('sign-in').hidden = !status.signed_out || prompt !== null;
  part('sign-out').hidden = !status.personal || status.signed_out || prompt !== null;
  part('prompt').hidden = prompt === null;
  part('question').textContent = prompt?.text || 'Working…';
  part('answer').type = prompt?.field ?? 'text';
  part('answer').disabled = !prompt?.field;
  if (prompt?.field) part('answer').focus();
  part('lan').hidden = lan === null;
  // Buttons that are made anew would lose a press that has begun.
  if (lan && JSON.stringify(lan) !== JSON.stringify(shown?.lan)) renderLan(lan);
  shown = state;
}

for (const [id, mode] of [
  ['pause', 'paused'],
  ['resume', 'active'],
  ['stop', 'stopped'],
]) {
  part(id).onclick = () => tell({ press: 'mode', mode });
}
part('sign-in').onclick = () => tell({ press: 'signIn' });
part('sign-out').onclick = () => tell({ press: 'signOut' });
part('cancel').onclick = () => tell({ press: 'cancel' });
part('prompt').onsubmit = (event) => {
  event.preventDefault();
  tell({ press: 'answer', text: part('answer').value });
  part('answer').value = '';
};
setInterval(() => shown && (part('control').textContent = controlText(shown)), 5000);

Object.assign(globalThis, { render });
tell({ ready: true });

export {};
