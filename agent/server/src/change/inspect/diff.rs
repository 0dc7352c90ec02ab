//! The difference between two contents, in bounded time, memory and length.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{Context, SHA256};
use data_encoding::HEXLOWER;
use similar::{
    DiffOp, DiffableStr,
    algorithms::{Capture, Compact, Replace, myers},
    group_diff_ops,
    udiff::UnifiedHunkHeader,
};

use super::passwords;
use crate::{files, task::Task};

const MAX_DIFF_BYTES: usize = 64 << 10;
/// Comparing takes some hundred bytes of memory for each line.
const MAX_COMPARED_LINES: usize = 100_000;
const CONTEXT_LINES: usize = 3;
/// After that the diff is still right, only longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// Compares two versions that both come from the node.
pub(crate) fn of_versions(task: &Task, old: &[u8], new: &[u8]) -> String {
    passwords::hide_in_diff(&unified(task, old, new), are_scripts(old, new), |_| false)
}

/// Compares with a new version that a person has typed, or has made by editing the old.
pub(crate) fn to_typed(task: &Task, old: &[u8], new: &[u8]) -> String {
    passwords::hide_in_diff(&unified(task, old, new), are_scripts(old, new), |value| {
        memchr::memmem::find(old, value.as_bytes()).is_none()
    })
}

fn are_scripts(old: &[u8], new: &[u8]) -> bool {
    old.starts_with(b"#!") || new.starts_with(b"#!")
}

/// The diff has no file names. Secrets are masked first, since one may span lines.
pub(crate) fn unified(task: &Task, old: &[u8], new: &[u8]) -> String {
    if files::is_text(old)
        && files::is_text(new)
        && let Some(diff) = of_lines(&masked(task, old), &masked(task, new))
    {
        return diff;
    }
    // A digest of the true bytes would let its reader test guesses at a secret in them.
    let describe = |sign: char, content: &[u8]| match &*task.masks.masker.bytes(content) {
        [] => String::new(),
        masked => format!(
            "{sign}{} bytes with SHA-256 {}\n",
            masked.len(),
            files::digest(masked)
        ),
    };
    describe('-', old) + &describe('+', new)
}

fn masked<'a>(task: &Task, content: &'a [u8]) -> Cow<'a, str> {
    if task.masks.occur_in(content) {
        task.masks.text(content).into()
    } else {
        String::from_utf8_lossy(content)
    }
}

/// Returns `None` if too many lines would have to be compared.
fn of_lines(old: &str, new: &str) -> Option<String> {
    let (skipped, old, new) = without_common_ends(old, new);
    // The library also ends a line at a carriage return that stands alone.
    let count = |text: &str| {
        text.matches('\n').count() + text.matches('\r').count() - text.matches("\r\n").count()
    };
    if count(old) + count(new) > MAX_COMPARED_LINES {
        return None;
    }
    let old = old.tokenize_lines();
    let new = new.tokenize_lines();
    let mut excerpt = Excerpt {
        kept: String::new(),
        cut: 0,
        cut_digest: Context::new(&SHA256),
    };
    for hunk in group_diff_ops(compare(&old, &new), CONTEXT_LINES) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else {
            continue;
        };
        let old_start = first.old_range().start;
        let new_start = first.new_range().start;
        let span = DiffOp::Replace {
            old_index: skipped + old_start,
            old_len: last.old_range().end - old_start,
            new_index: skipped + new_start,
            new_len: last.new_range().end - new_start,
        };
        excerpt.push(&format!("{}\n", UnifiedHunkHeader::new(&[span])));
        for line in hunk.iter().flat_map(|op| op.iter_changes(&old, &new)) {
            excerpt.push(&line.tag().to_string());
            excerpt.push(line.value());
            if !line.value().ends_with_newline() {
                excerpt.push("\n\\ No newline at end of file\n");
            }
        }
    }
    Some(excerpt.finish())
}

/// `similar::TextDiff` does the same, but chooses among its algorithms as it runs, and all of them
/// would add 400 kB to the agent.
fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let mut ops = Compact::new(Replace::new(Capture::new()), old, new);
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let Ok(()) = myers::diff_deadline(&mut ops, old, 0..old.len(), new, 0..new.len(), deadline);
    ops.into_inner().into_inner().into_ops()
}

/// Leaves out the lines that both begin and end with, but for some context. Also gives how many
/// went at the start.
fn without_common_ends<'a>(old: &'a str, new: &'a str) -> (usize, &'a str, &'a str) {
    let lines = |text: &'a str| text.split_inclusive('\n');
    let same_at_start = lines(old)
        .zip(lines(new))
        .take_while(|(old, new)| old == new)
        .count();
    let skipped = same_at_start.saturating_sub(CONTEXT_LINES);
    let head: usize = lines(old).take(skipped).map(str::len).sum();
    let old = &old[head..];
    let new = &new[head..];

    let same_at_end = lines(old)
        .rev()
        .zip(lines(new).rev())
        .take_while(|(old, new)| old == new)
        .count();
    // The context at the start may have been counted here again.
    let tail: usize = lines(old)
        .rev()
        .take(same_at_end.saturating_sub(2 * CONTEXT_LINES))
        .map(str::len)
        .sum();
    (skipped, &old[..old.len() - tail], &new[..new.len() - tail])
}

/// The start of a diff, and a digest of the rest: two diffs that differ only in what is cut must
/// not look alike.
struct Excerpt {
    kept: String,
    cut: usize,
    cut_digest: Context,
}

impl Excerpt {
    fn push(&mut self, text: &str) {
        let room = if self.cut == 0 {
            MAX_DIFF_BYTES - self.kept.len()
        } else {
            0
        };
        let (kept, cut) = text.split_at(text.floor_char_boundary(room));
        self.kept.push_str(kept);
        self.cut += cut.len();
        self.cut_digest.update(cut.as_bytes());
    }

    fn finish(self) -> String {
        if self.cut == 0 {
            return self.kept;
        }
        let digest = HEXLOWER.encode(self.cut_digest.finish().as_ref());
        // By this mark the relay knows that the line may end in a part of a secret.
        let mark = if self.kept.ends_with('\n') {
            ""
        } else {
            drover_ops::mask::CUT_MARK
        };
        format!(
            "{}{mark}\n… and {} more bytes of diff, with SHA-256 {digest}\n",
            self.kept, self.cut
        )
    }
}

#[cfg(test)]
mod tests {
    use similar::TextDiff;

    use super::*;

    #[test]
    fn one_changed_line_in_a_long_file_is_shown_at_its_place() {
        let old: String = (1..=2 * MAX_COMPARED_LINES)
            .map(|number| format!("{number}\n"))
            .collect();
        let diff = of_lines(&old, &old.replace("\n150000\n", "\nnew\n")).unwrap();
        assert_eq!(
            diff,
            "@@ -149997,7 +149997,7 @@\n 149997\n 149998\n 149999\n-150000\n+new\n 150001\n \
             150002\n 150003\n"
        );
        assert_eq!(of_lines(&old, ""), None);
    }

    #[test]
    fn it_is_written_as_the_library_would_write_it() {
        for (old, new) in [
            ("", "a"),
            ("a\nb\n", ""),
            ("a\nb", "a\nc\n"),
            ("a\r\n", "a\n"),
            ("a\rb\r", "a\rc"),
            ("a\nb\nc\nd\n", "b\na\nd\nc\nc\n"),
            ("a\n", "a\n"),
        ] {
            assert_eq!(
                of_lines(old, new).unwrap(),
                TextDiff::from_lines(old, new).unified_diff().to_string()
            );
        }
    }
}
