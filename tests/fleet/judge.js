// The fault campaign's checker. It holds what the relay has said against the marks that the work
// has left on the nodes.

/**
 * @typedef {{ node: string, outcome: string, error?: object }} Result
 * @typedef {object} Submission
 * @property {string} mark What its command adds to a node's file. The undo of a change adds `undo-` and the mark.
 * @property {boolean} [isChange]
 * @property {string} [job] Its id, if the submitter learnt one.
 * @property {Result[]} told What the submitter was told.
 * @property {Result[]} [results] What the relay says at the end, if it knows the job.
 * @property {boolean} [isAccepted]
 * @property {boolean} [isInLostTime] It was under way between a snapshot of the relay and the return to it.
 */

/**
 * For each outcome, how often the work may have run and been undone. A command here never fails by
 * itself.
 */
const OF_A_COMMAND = {
  succeeded: ['1 0'],
  undelivered: ['0 0'],
  refused: ['0 0'],
  uncertain: ['0 0', '1 0'],
};
const OF_A_CHANGE = {
  ...OF_A_COMMAND,
  skipped: ['0 0'],
  rolled_back: ['1 1'],
  // Its preview or its record could not be made, or it could not be undone.
  failed: ['0 0', '1 0'],
  uncertain: ['0 0', '1 0', '0 1', '1 1'],
};

/**
 * @param {Submission} submission
 * @param {string} node
 * @param {string} counts
 * @returns {{ outcome: string, fault?: string }}
 */
function judgeAttempt({ isChange, told, results, isAccepted, isInLostTime }, node, counts) {
  const allowed = isChange ? OF_A_CHANGE : OF_A_COMMAND;
  const [first, last] = [told, results].map((list) => list?.find((result) => result.node === node));
  if (first && first.outcome in allowed && !allowed[first.outcome].includes(counts)) {
    return { outcome: first.outcome, fault: `was reported as ${JSON.stringify(first)}` };
  }
  if (!results) {
    // No relay can remember a job that came after its snapshot. Even so it must have run at most
    // once.
    if (isInLostTime)
      return {
        outcome: 'forgotten',
        fault: allowed.uncertain.includes(counts) ? undefined : 'is forgotten',
      };
    return {
      outcome: 'not accepted',
      fault: isAccepted || counts !== '0 0' ? 'has no record' : undefined,
    };
  }
  const outcome = last?.outcome ?? 'lost';
  if (!allowed[outcome]?.includes(counts))
    return { outcome, fault: `is ${JSON.stringify(last ?? 'lost')}` };
  const wasFinal = first && first.outcome in allowed && first.outcome !== 'uncertain';
  const isRevised =
    wasFinal && first.outcome !== outcome && !(isInLostTime && outcome === 'uncertain');
  return {
    outcome,
    fault: isRevised ? `was reported ${first.outcome}, and is now ${outcome}` : undefined,
  };
}

/**
 * @param {Submission[]} submissions
 * @param {Record<string, string[]>} marksByNode
 */
export function judge(submissions, marksByNode) {
  const [wrong, outcomes] = [[], {}];
  for (const [node, marks] of Object.entries(marksByNode)) {
    const tally = new Map();
    for (const mark of marks) tally.set(mark, (tally.get(mark) ?? 0) + 1);
    for (const submission of submissions) {
      const own = [submission.mark, `undo-${submission.mark}`];
      const [runs, undos] = own.map((mark) => tally.get(mark) ?? 0);
      const { outcome, fault } = judgeAttempt(submission, node, `${runs} ${undos}`);
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
      if (fault)
        wrong.push(
          `${submission.job ?? submission.mark} on ${node} ran ${runs} times, was undone ${undos} times, and ${fault}`,
        );
      for (const mark of own) tally.delete(mark);
    }
    wrong.push(...[...tally.keys()].map((mark) => `${node} ran ${mark}, which nobody submitted`));
  }
  return { wrong, outcomes };
}
