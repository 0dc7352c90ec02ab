// The interface by which a task uses a browser. Each file in drivers/ implements it for one tool.
//
// Every method returns a promise, which is rejected if the step could not be done.
//
//   go(url)                  Opens the address.
//   click(target)            Clicks it, once it is there.
//   fill(target, text)       Replaces the text of a field, and leaves the focus in it.
//   choose(target, option)   Chooses the option with this text in a <select>. A library's own drop-down takes clicks.
//   setDate(target, date)    Sets an <input type=date> to a date such as 2024-02-29.
//   tick(target, on)         Leaves a checkbox, a switch or a radio button on or off.
//   upload(target, path)     Gives a file input the file at this path.
//   type(text)               Types into whatever has the focus.
//   press(key)               Presses a key, such as Enter or Control+x.
//   see(target)              Waits until it is visible. There may be several.
//   miss(target)             Tries to click it without waiting long, and is rejected unless nothing matched.
//
// A target names one element in the words of both tools:
//
//   selector, nth            Drover's `--selector`, and its `--nth` if several elements match.
//   locate(scope)            Playwright's locator, given its page or the frame that holds the element.
//   frames                   The CSS selector of each frame on the way there, which only Playwright needs.

import { PATIENCE_MS } from '../harness/fleet.js';

/** How long a step may wait. While mending a failure, make it short with DROVER_TEST_STEP_MS. */
export const STEP_MS = Number(process.env.DROVER_TEST_STEP_MS ?? PATIENCE_MS);

/** For an element that the functions below cannot name. */
export const target = (selector, locate) => ({ selector, locate, frames: [] });

/** By its accessible name. */
export const role = (kind, name) =>
  target(name, (scope) => scope.getByRole(kind, { name, exact: true }));
export const button = (name) => role('button', name);
export const link = (name) => role('link', name);

/** A field, by its label. A person leaves out the label's colon or asterisk. */
export const field = (label) =>
  target(label, (scope) =>
    scope.getByLabel(new RegExp(`^\\s*${label}[\\s:*]*$`)).filter({ visible: true }),
  );

/** By its whole text. */
export const text = (words) =>
  target(words, (scope) => scope.getByText(words, { exact: true }).filter({ visible: true }));

export const css = (selector) => target(selector, (scope) => scope.locator(selector));

/** One of several that match, counted from 0. */
export const nth = (index, several) => ({
  ...several,
  nth: index,
  locate: (scope) => several.locate(scope).nth(index),
});

/**
 * Tells Playwright where to look. Drover's selector stays as it is, since Drover is to find the
 * place by itself.
 */
export const within = (selector, inner) => ({
  ...inner,
  locate: (scope) => inner.locate(scope.locator(selector)),
});
export const inFrames = (frames, inner) => ({ ...inner, frames });
