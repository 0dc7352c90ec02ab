// A reporter for `node --test` that prints how many tests ran. Node itself succeeds when a pattern
// matches none.

export default async function* countReporter(events) {
  let count = 0;
  for await (const { type, data } of events) {
    const hasEnded = type === 'test:pass' || type === 'test:fail';
    // A file in which no test ran is reported as one test, under the file's name.
    if (hasEnded && !data.skip && data.details.type !== 'suite' && !data.name.endsWith('.js')) {
      count += 1;
    }
  }
  yield `${count}\n`;
}
