// What a person does in each application, written once for every driver of driver.js.
//
// A task has a `name`, the `app` that it starts from a reset, its `steps`, and the data that are
// `expected` afterwards. Those marked `quick` are part of tests/run.

import { PASSWORD } from '../harness/fleet.js';
import { button, css, field, inFrames, link, nth, role, target, text, within } from './driver.js';
import { ours } from './installed.js';

const UPLOAD = ours('upload.txt');
const UPLOADED = { 'upload.txt': 'Signed, Ada.\n' };

export async function signIn(browser, { url }, path) {
  await browser.go(`${url}/admin/${path}`);
  await browser.fill(field('Username'), 'ada');
  await browser.fill(field('Password'), PASSWORD);
  await browser.click(button('Log in'));
  await browser.see(button('Log out'));
}

const AS_SHELVED = {
  notes: '',
  binding: 'hard',
  author: 'Ann Lee',
  topics: ['Sailing'],
  published: '2001-02-03',
  in_print: true,
  cover: null,
};
const book = (title, changes) => ({ title, ...AS_SHELVED, ...changes });
const library = (...books) => ({ signedIn: ['ada'], books });

const DJANGO = [
  {
    name: 'sign in, after a wrong password',
    async steps(browser, { url }) {
      await browser.go(`${url}/admin/`);
      await browser.fill(field('Username'), 'ada');
      await browser.fill(field('Password'), 'wrong');
      await browser.press('Enter');
      await browser.see(css('.errornote'));
      await browser.fill(field('Password'), PASSWORD);
      await browser.click(button('Log in'));
      await browser.see(role('heading', 'Site administration'));
    },
    expected: library(book('Book 1'), book('Book 10'), book('Book 2')),
  },
  {
    name: 'add a book with drop-downs, a date, a tick and an upload',
    quick: true,
    async steps(browser, app) {
      await signIn(browser, app, 'library/book/');
      await browser.click(within('#content-main', link('Add book')));
      await browser.fill(field('Title'), 'Éire & <Co>');
      await browser.fill(field('Notes'), 'Two\nlines');
      await browser.choose(field('Binding'), 'Paperback');
      await browser.choose(field('Author'), 'Ann Leeson');
      await browser.choose(css('#id_topics_from'), 'Art');
      await browser.click(button('Choose selected topics'));
      await browser.fill(field('Published'), '2024-02-29');
      await browser.tick(field('In print'), true);
      await browser.upload(field('Cover'), UPLOAD);
      await browser.click(button('Save'));
      await browser.see(text('4 books'));
    },
    expected: library(book('Book 1'), book('Book 10'), book('Book 2'), {
      title: 'Éire & <Co>',
      notes: 'Two\r\nlines',
      binding: 'paper',
      author: 'Ann Leeson',
      topics: ['Art'],
      published: '2024-02-29',
      in_print: true,
      cover: UPLOADED,
    }),
  },
  {
    name: 'delete Book 1, and fail to do so again',
    quick: true,
    async steps(browser, app) {
      await signIn(browser, app, 'library/book/');
      await browser.click(link('Book 1'));
      await browser.click(link('Delete'));
      await browser.click(button('Yes, I’m sure'));
      await browser.see(text('2 books'));
      await browser.go(`${app.url}/admin/library/book/`);
      await browser.miss(link('Book 1'));
    },
    expected: library(book('Book 10'), book('Book 2')),
  },
  {
    name: 'search, tick a row and run an action on it',
    async steps(browser, app) {
      await signIn(browser, app, 'library/book/');
      await browser.fill(
        target('Search', (page) => page.locator('#searchbar')),
        '1',
      );
      await browser.press('Enter');
      await browser.see(link('3 total'));
      await browser.tick(field('Select this object for an action - Book 1'), true);
      await browser.choose(
        target('Action', (page) => page.getByRole('combobox', { name: 'Action' })),
        'Take out of print',
      );
      await browser.click(button('Go'));
      await browser.see(text('Took 1 out of print.'));
    },
    expected: library(book('Book 1', { in_print: false }), book('Book 10'), book('Book 2')),
  },
  {
    name: 'cut a title and paste it into the notes',
    async steps(browser, app) {
      await signIn(browser, app, 'library/book/');
      await browser.click(link('Book 2'));
      await browser.click(field('Title'));
      await browser.press('Control+a');
      await browser.press('Control+x');
      await browser.type('Sequel');
      await browser.fill(field('Notes'), 'Was ');
      await browser.press('Control+v');
      await browser.tick(field('In print'), false);
      await browser.click(button('Save'));
      await browser.see(text('3 books'));
    },
    expected: library(
      book('Book 1'),
      book('Book 10'),
      book('Sequel', { notes: 'Was Book 2', in_print: false }),
    ),
  },
];

export async function openLab(browser, { url, token }) {
  await browser.go(`${url}/lab?token=${token}`);
  await browser.see(text('sums.ipynb'));
  await browser.see(text('Text File'));
}

export async function openFile(browser, name) {
  await browser.click(text(name));
  await browser.press('Enter');
}

/** The name of one of JupyterLab's menu items ends with its shortcut, so these go by their text. */
export async function useMenu(browser, menu, item) {
  await browser.click(role('menuitem', menu));
  await browser.click(within('.lm-Menu', text(item)));
}

export const IDLE = text('Python 3 (ipykernel) | Idle');
const [TITLE_CELL, SUM] = [['# Sums\n\nSome *easy* ones.'], 'print("answer", 6 * 7)'];
const FILES = {
  'notes.txt': 'first line\n',
  'notes.txt.old': 'older\n',
  'sums.ipynb': [TITLE_CELL, [SUM]],
};

const JUPYTER = [
  {
    name: 'edit a file and save it',
    async steps(browser, app) {
      await openLab(browser, app);
      await openFile(browser, 'notes.txt');
      await browser.click(text('first line'));
      await browser.press('Control+End');
      await browser.type('second line');
      await useMenu(browser, 'File', 'Save Text');
    },
    expected: { ...FILES, 'notes.txt': 'first line\nsecond line' },
  },
  {
    name: 'run the cells of a notebook',
    async steps(browser, app) {
      await openLab(browser, app);
      await openFile(browser, 'sums.ipynb');
      await browser.see(IDLE);
      await useMenu(browser, 'Run', 'Run All Cells');
      await browser.see(text('answer 42'));
      await useMenu(browser, 'File', 'Save Notebook');
    },
    expected: { ...FILES, 'sums.ipynb': [TITLE_CELL, [SUM, 'answer 42\n']] },
  },
  {
    name: 'delete a file, and say yes in the dialog',
    async steps(browser, app) {
      await openLab(browser, app);
      await browser.click(text('notes.txt'));
      await browser.press('Delete');
      await browser.click(button('Delete'));
    },
    expected: { 'notes.txt.old': FILES['notes.txt.old'], 'sums.ipynb': FILES['sums.ipynb'] },
  },
];

/** The steps are the same whether the editor's page is the top one or in these frames. */
const writeStory =
  (path, frames) =>
  async (browser, { url }) => {
    const onPage = (inner) => inFrames(frames, inner);
    await browser.go(url + path);
    await browser.see(onPage(text('Ready to write')));
    await browser.click(inFrames([...frames, '#story_ifr'], text('Once upon a time')));
    await browser.press('End');
    await browser.click(onPage(button('Block Paragraph')));
    await browser.click(onPage(text('Heading 2')));
    await browser.press('Enter');
    await browser.type('It was ');
    await browser.click(onPage(button('Bold')));
    await browser.type('dark');
    await browser.press('Enter');
    await browser.click(onPage(button('Bold')));
    await browser.click(onPage(button('Insert/edit link')));
    await browser.fill(onPage(field('URL')), '#more');
    await browser.fill(onPage(field('Text to display')), 'Read on');
    await browser.click(onPage(button('Save')));
    await browser.click(onPage(button('Publish')));
    await browser.see(onPage(text('All saved')));
  };
const STORY = [
  {
    story:
      '<h2>Once upon a time</h2>\n<p>It was <strong>dark</strong></p>\n<p><a href="#more">Read on</a></p>',
  },
];

const TINYMCE = [
  {
    name: 'write a heading, bold text and a link',
    steps: writeStory('/editor.html', []),
    expected: STORY,
  },
  {
    name: 'write the same in a frame from another site',
    steps: writeStory('/framed.html', ['#desk']),
    expected: STORY,
  },
];

/** Shoelace draws over its real inputs, so Playwright can reach them only by their labels. */
const drawnBox = (label) =>
  target(label, (page) =>
    page.locator('sl-switch, sl-checkbox').filter({ hasText: label }).locator('label'),
  );

const SHOELACE = [
  {
    name: 'fill in a form',
    quick: true,
    async steps(browser, { url }) {
      await browser.go(`${url}/shoelace.html`);
      await browser.fill(field('Name'), 'Ada');
      await browser.fill(field('Name of street'), 'High Street');
      await browser.setDate(field('Day'), '2024-02-29');
      await browser.fill(field('Boxes'), '12');
      await browser.click(role('combobox', 'Country'));
      await browser.click(role('option', 'Niger'));
      await browser.tick(role('radio', 'Express'), true);
      await browser.fill(field('Remarks'), 'Ring twice');
      await browser.tick(drawnBox('Gift wrap'), true);
      await browser.tick(drawnBox('Send me news'), false);
      await browser.tick(drawnBox('I agree'), true);
      await browser.click(button('Place order'));
      await browser.see(text('All saved'));
    },
    expected: [
      {
        name: 'Ada',
        street: 'High Street',
        day: '2024-02-29',
        boxes: '12',
        country: 'ne',
        speed: 'fast',
        remarks: 'Ring twice',
        gift: 'on',
        terms: 'on',
      },
    ],
  },
  {
    name: 'use a menu, and a dialog whose names are also behind it',
    async steps(browser, { url }) {
      await browser.go(`${url}/shoelace.html`);
      await browser.click(button('More'));
      await browser.click(role('menuitem', 'Rename'));
      await browser.see(text('Rename the order'));
      await browser.fill(within('sl-dialog', field('Name')), 'Birthday');
      await browser.click(within('sl-dialog', button('Save')));
      await browser.see(text('All saved'));
    },
    expected: [{ renamed: 'Birthday' }],
  },
];

const MUI = [
  {
    name: 'fill in a form',
    quick: true,
    async steps(browser, { url }) {
      await browser.go(`${url}/mui.html`);
      await browser.fill(field('Full name'), 'Ada Byron');
      await browser.setDate(field('Starts on'), '2024-02-29');
      await browser.click(role('combobox', 'Role'));
      await browser.click(role('option', 'Editor'));
      await browser.fill(role('combobox', 'City'), 'yor');
      await browser.click(role('option', 'York'));
      await browser.fill(field('About'), 'Likes\nengines');
      await browser.tick(field('Part time'), true);
      await browser.tick(field('Works remotely'), true);
      await browser.tick(field('Send a welcome'), false);
      await browser.upload(field('Upload a contract'), UPLOAD);
      await browser.click(button('Add member'));
      await browser.see(text('All saved'));
    },
    expected: [
      {
        name: 'Ada Byron',
        starts: '2024-02-29',
        role: 'Editor',
        city: 'York',
        about: 'Likes\nengines',
        hours: 'part',
        remote: 'on',
        level: '3',
        contract: UPLOADED,
      },
    ],
  },
  {
    name: 'use the menu of the second row, and a dialog',
    async steps(browser, { url }) {
      await browser.go(`${url}/mui.html`);
      await browser.click(role('tab', 'Members'));
      await browser.click(nth(1, button('Actions')));
      await browser.click(role('menuitem', 'Remove'));
      await browser.fill(field('Reason'), 'Moved away');
      await browser.click(within('[role=dialog]', button('Confirm')));
      await browser.see(text('All saved'));
    },
    expected: [{ removed: 'Bo', reason: 'Moved away' }],
  },
];

/** Gives each entry the name of its application. */
export const byApp = (lists) =>
  Object.entries(lists).flatMap(([app, list]) => list.map((entry) => ({ app, ...entry })));

export const TASKS = byApp({
  Django: DJANGO,
  JupyterLab: JUPYTER,
  TinyMCE: TINYMCE,
  Shoelace: SHOELACE,
  MUI,
});
