// The pages and states on which Drover's sight is compared with Playwright's.
//
// A scene has a `name`, an `app`, and the `steps` that lead to it from a reset. Its last step waits
// for whatever comes last, so that both browsers then show the same. Those marked `quick` are part
// of tests/run.

import { button, css, field, inFrames, link, nth, role, text } from './driver.js';
import { byApp, IDLE, openFile, openLab, signIn, useMenu } from './tasks.js';

const visit =
  (path, ...targets) =>
  async (browser, { url }) => {
    await browser.go(url + path);
    await clickThrough(browser, targets);
  };

const inAdmin =
  (path, ...targets) =>
  async (browser, app) => {
    await signIn(browser, app, path);
    await clickThrough(browser, targets);
  };

/** Clicks each target but the last, for which it waits. */
async function clickThrough(browser, targets) {
  for (const target of targets.slice(0, -1)) await browser.click(target);
  await browser.see(targets.at(-1));
}

const DJANGO = [
  { name: 'signing in', steps: visit('/admin/', field('Username')) },
  { name: 'the index', steps: inAdmin('', text('Recent actions')) },
  {
    name: 'a list with a row ticked',
    quick: true,
    steps: inAdmin(
      'library/book/',
      field('Select this object for an action - Book 1'),
      text('1 of 3 selected'),
    ),
  },
  {
    name: 'a form with errors',
    steps: inAdmin('library/book/add/', button('Save'), css('.errornote')),
  },
  {
    name: 'a form with its calendar open',
    steps: inAdmin('library/book/1/change/', css('#calendarlink0'), text('Tomorrow')),
  },
  {
    name: 'asking before a deletion',
    steps: inAdmin('library/book/1/delete/', link('No, take me back')),
  },
];

const inLab = (steps) => async (browser, app) => {
  await openLab(browser, app);
  await steps(browser);
};

const JUPYTER = [
  { name: 'the launcher', steps: openLab },
  {
    name: 'an open menu',
    steps: inLab((browser) => clickThrough(browser, [role('menuitem', 'File'), text('Log Out')])),
  },
  {
    name: 'a dialog',
    steps: inLab(async (browser) => {
      await useMenu(browser, 'File', 'Open from Path…');
      await browser.see(button('Cancel'));
    }),
  },
  {
    name: 'a notebook',
    steps: inLab(async (browser) => {
      await openFile(browser, 'sums.ipynb');
      await browser.see(IDLE);
    }),
  },
];

const inEditor =
  (path, frames, ...targets) =>
  async (browser, { url }) => {
    await browser.go(url + path);
    await browser.see(inFrames(frames, text('Ready to write')));
    await clickThrough(
      browser,
      targets.map((target) => inFrames(frames, target)),
    );
  };

const TINYMCE = [
  { name: 'the editor', steps: inEditor('/editor.html', [], button('Bold')) },
  {
    name: 'an open menu',
    steps: inEditor('/editor.html', [], role('menuitem', 'Format'), text('Strikethrough')),
  },
  {
    name: 'in a frame from another site',
    steps: inEditor('/framed.html', ['#desk'], button('Bold')),
  },
  {
    name: 'a dialog in that frame',
    steps: inEditor('/framed.html', ['#desk'], button('Insert/edit link'), text('Text to display')),
  },
];

const SHOELACE = [
  { name: 'a form', steps: visit('/shoelace.html', text('As on your door')) },
  {
    name: 'an open select',
    steps: visit('/shoelace.html', role('combobox', 'Country'), text('Norway')),
  },
  {
    name: 'another tab, with details open',
    steps: visit(
      '/shoelace.html',
      role('tab', 'History'),
      text('Last spring'),
      text('Two kettles'),
    ),
  },
  { name: 'an open menu', steps: visit('/shoelace.html', button('More'), text('Keep a copy')) },
  {
    name: 'a dialog',
    quick: true,
    steps: visit('/shoelace.html', button('More'), text('Rename'), text('Rename the order')),
  },
];

const TO_MENU = [role('tab', 'Members'), nth(1, button('Actions'))];

const MUI = [
  { name: 'a form', steps: visit('/mui.html', text('As in the passport')) },
  { name: 'an open select', steps: visit('/mui.html', role('combobox', 'Role'), text('Reader')) },
  { name: 'an open autocomplete', steps: visit('/mui.html', button('Open'), text('Oslo')) },
  {
    name: 'a table and a closed accordion',
    steps: visit('/mui.html', role('tab', 'Members'), text('Former members')),
  },
  { name: 'an open menu', steps: visit('/mui.html', ...TO_MENU, text('Promote')) },
  {
    name: 'a dialog',
    quick: true,
    steps: visit('/mui.html', ...TO_MENU, role('menuitem', 'Remove'), text('Remove this member?')),
  },
];

export const SCENES = byApp({
  Django: DJANGO,
  JupyterLab: JUPYTER,
  TinyMCE: TINYMCE,
  Shoelace: SHOELACE,
  MUI,
});
