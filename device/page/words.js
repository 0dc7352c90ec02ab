// The one rule for matching text. Case, spacing, closing punctuation and what a reader cannot see
// make no difference.

/** How well a text fits what is wanted. Lower is better. */
const FIT = { whole: 0, words: 1, part: 2, none: 3 };

/**
 * In a page's folded text, these stand where an inline element, or a box within a line, begins or
 * ends.
 */
const [INLINE_EDGE, BOX_EDGE] = ['\ue000', '\ue001'];
const EDGES = INLINE_EDGE + BOX_EDGE;
const CLOSING = '.,:;!?*。、';
/**
 * Soft hyphens, joiners, marks of direction and the like, and the private characters of icon fonts.
 */
const UNSEEN = /[\p{Default_Ignorable_Code_Point}\p{Private_Use}]/gu;
const UNSPACED_SCRIPT =
  /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]/u;
const LETTER = /[\p{L}\p{N}\p{M}]/u;

/**
 * Gives one form to the characters that look alike, keeping their case.
 * @param {string} text
 */
function plainForm(text) {
  const seen = text.replace(UNSEEN, '').normalize('NFKC').replace(/\s+/g, ' ');
  return seen.replace(/[‘’ʼ]/g, "'").replace(/[“”„]/g, '"').replace(/[‐–−]/g, '-');
}

/**
 * Going by way of capitals makes ß and SS alike, as `text-transform` does.
 * @param {string} text
 */
function fold(text) {
  return plainForm(text)
    .toUpperCase()
    .toLowerCase()
    .replaceAll('ς', 'σ')
    .replaceAll('i\u0307', 'i');
}

/**
 * A text that is nothing but punctuation keeps it.
 * @param {string} folded
 */
function withoutClosing(folded) {
  let end = folded.length;
  while (end > 0 && `${CLOSING} `.includes(folded[end - 1])) end--;
  return (end > 0 ? folded.slice(0, end) : folded).trim();
}

/**
 * Whether a word or a number runs on across this place in the text.
 * @param {string} text
 * @param {number} at
 */
function runsOn(text, at) {
  const [before, after] = [text.slice(Math.max(at - 2, 0), at), text.slice(at, at + 2)];
  if (/\d$/.test(before) && /^[.,]\d/.test(after)) return true;
  if (/\d[.,]$/.test(before) && /^\d/.test(after)) return true;
  return [before.at(-1), after[0]].every(
    (it) => it !== undefined && LETTER.test(it) && !UNSPACED_SCRIPT.test(it),
  );
}

/** Text that somebody is looking for. */
class Phrase {
  /** @param {string} text */
  constructor(text) {
    this.folded = fold(text).trim();
    this.core = withoutClosing(this.folded);
    const escape = (/** @type {string} */ character) =>
      character.replace(/[$()*+.?[\\\]^{|}/]/, '\\$&');
    const words = this.core.split(' ').map((word) => [...word].map(escape).join(`[${EDGES}]*`));
    this.pattern = new RegExp(this.core ? words.join(`[\\s${EDGES}]+`) : '(?!)', 'gu');
  }

  /**
   * Returns the places where it stands in a folded text.
   * @param {string} folded
   */
  placesIn(folded) {
    return [...folded.matchAll(this.pattern)].map(({ index: start, 0: found }) => {
      const end = start + found.length;
      return {
        start,
        end,
        fit: runsOn(folded, start) || runsOn(folded, end) ? FIT.part : FIT.words,
      };
    });
  }

  /** @param {string | null | undefined} text */
  fit(text) {
    const folded = fold(text ?? '');
    if (this.core && withoutClosing(folded) === this.core) return FIT.whole;
    return this.placesIn(folded).reduce((best, { fit }) => Math.min(best, fit), FIT.none);
  }

  /**
   * Whether the text is the same down to its closing punctuation.
   * @param {string} text
   */
  isExactly(text) {
    return fold(text).trim() === this.folded;
  }
}
