// A text box knows only one kind of line end, and a file may have three.

interface Line {
  text: string;
  /** The last line's end is empty. */
  end: string;
}

function linesOf(content: string): Line[] {
  const parts = content.split(/(\r\n|\r|\n)/);
  return parts.flatMap((text, index) => (index % 2 ? [] : { text, end: parts[index + 1] ?? '' }));
}

export function forTextBox(content: string): string {
  return content.replace(/\r\n?/g, '\n');
}

/** A line that was there keeps its own end, and a new one gets the end that most lines have. */
export function withLineEndsOf(original: string, edited: string): string {
  const before = linesOf(original);
  const after = linesOf(edited);
  const having = (end: string): number => before.filter((line) => line.end === end).length;
  const usual = having('\r\n') > having('\n') ? '\r\n' : '\n';
  // Lines that repeat, such as blank ones, are told apart by their distance from the start or from
  // the end.
  const shorter = Math.min(before.length, after.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && before[head]?.text === after[head]?.text) head++;
  while (head + tail < shorter && before.at(-1 - tail)?.text === after.at(-1 - tail)?.text) tail++;
  const between = Map.groupBy(before.slice(head, before.length - tail), (line) => line.text);
  const formerSelf = ({ text }: Line, index: number): Line | undefined => {
    if (index < head) return before[index];
    return index >= after.length - tail
      ? before.at(index - after.length)
      : between.get(text)?.shift();
  };
  return after
    .map((line, index) => line.text + (line.end && (formerSelf(line, index)?.end || usual)))
    .join('');
}
