//! Lets nodes tell a relay that its store has gone back, as it does when a disk snapshot is put in
//! its place.
//!
//! Each start of the relay begins a *run*, which counts its commits. The frames that a commit lets
//! go carry a *mark*: the run and the count. A node gives its latest mark back when it links. A
//! store that lacks that commit has gone back.

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use bytes::{Buf, BufMut, Bytes};
use drover_proto::ids;
use serde::{Deserialize, Serialize};

/// A node that was away for more starts than this cannot tell.
const MAX_RUNS: usize = 1000;
const TAG_BYTES: usize = 16;

/// What a node's mark shows of the relay's store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MarkVerdict {
    /// The store has all that this node was ever told.
    Agrees,
    /// The node has no mark: its agent is older than marks are, or its journal is new or damaged.
    CannotTell,
    WentBack,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Run {
    number: u64,
    /// The id is random, since a store that has gone back gives its numbers out again.
    id: u64,
    commits: u64,
    /// Grows each time that the relay answers for a loss. A mark with a lower one is from before
    /// that.
    #[serde(default)]
    era: u64,
}

#[derive(Clone)]
pub struct Timeline {
    /// A mark is signed, because a node that could forge one could halt the whole fleet's work.
    key: hmac::Key,
    /// The runs are in order, oldest first.
    earlier: Vec<Run>,
    current: Run,
}

impl Run {
    fn after(last: Option<&Self>) -> Self {
        let (number, era) = last.map_or((0, 0), |last| (last.number + 1, last.era));
        Self {
            number,
            id: u64::from_be_bytes(ids::random()),
            commits: 0,
            era,
        }
    }
}

impl Timeline {
    /// Begins a run after those that the store holds.
    pub fn resume(secret: &[u8], mut earlier: Vec<Run>) -> Self {
        earlier.drain(..earlier.len().saturating_sub(MAX_RUNS));
        let key = hmac::Key::new(
            hmac::HMAC_SHA256,
            &ids::sha256(&[b"drover marks", secret].concat()),
        );
        Self {
            key,
            current: Run::after(earlier.last()),
            earlier,
        }
    }

    /// Ends the current run where it is, so that its count cannot catch up with the marks of
    /// commits that it has lost.
    pub fn begin_run(&mut self) {
        self.earlier.push(self.current);
        self.current = Run::after(self.earlier.last());
    }

    /// Whether the loss that a mark shows may have come since the present era began. A node that
    /// was away can bring news of an old loss at any time.
    pub fn is_of_this_era(&self, mark: &[u8]) -> bool {
        self.read(mark)
            .is_some_and(|seen| seen.era >= self.current.era)
    }

    /// `mark` shows the loss, and is empty for a restore. The time puts the era ahead of those of
    /// other lost pasts too.
    pub fn begin_era(&mut self, mark: &[u8], now_ms: u64) {
        let last = self
            .current
            .era
            .max(self.read(mark).map_or(0, |seen| seen.era));
        self.current.era = now_ms.max(last + 1);
    }

    pub fn earlier(&self) -> &[Run] {
        &self.earlier
    }

    /// Returns the run to store with the commit, and the mark for the frames that follow it.
    pub fn count_commit(&mut self) -> (Run, Bytes) {
        self.current.commits += 1;
        let mut mark = Vec::new();
        mark.put_u64(self.current.number);
        mark.put_u64(self.current.id);
        mark.put_u64(self.current.commits);
        mark.put_u64(self.current.era);
        let tag = hmac::sign(&self.key, &mark);
        mark.put_slice(&tag.as_ref()[..TAG_BYTES]);
        (self.current, mark.into())
    }

    pub fn judge(&self, mark: &[u8]) -> MarkVerdict {
        let Some(seen) = self.read(mark) else {
            return MarkVerdict::CannotTell;
        };
        if self
            .earlier
            .first()
            .is_some_and(|oldest| seen.number < oldest.number)
        {
            return MarkVerdict::CannotTell;
        }
        let mut runs = self.earlier.iter().chain([&self.current]).rev();
        match runs.find(|run| run.id == seen.id) {
            Some(run) if seen.commits <= run.commits => MarkVerdict::Agrees,
            _ => MarkVerdict::WentBack,
        }
    }

    /// Whether the running process has gone back along with its store, as in a snapshot of a
    /// machine's memory.
    pub fn has_lost_own_commits(&self, mark: &[u8]) -> bool {
        self.read(mark)
            .is_some_and(|seen| seen.id == self.current.id && seen.commits > self.current.commits)
    }

    fn read(&self, mark: &[u8]) -> Option<Run> {
        let (mut fields, tag) = mark.split_last_chunk::<TAG_BYTES>()?;
        verify_slices_are_equal(&hmac::sign(&self.key, fields).as_ref()[..TAG_BYTES], tag).ok()?;
        Some(Run {
            number: fields.try_get_u64().ok()?,
            id: fields.try_get_u64().ok()?,
            commits: fields.try_get_u64().ok()?,
            era: fields.try_get_u64().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_commit_is_found_however_far_the_store_has_moved_on_since() {
        let mut first = Timeline::resume(b"secret", Vec::new());
        let (snapshot, kept) = first.count_commit();
        let (last, lost) = first.count_commit();
        let lost_run = Timeline::resume(b"secret", vec![last]).count_commit().1;

        let mut put_back = Timeline::resume(b"secret", vec![snapshot]);
        for _ in 0..5 {
            put_back.count_commit();
        }
        let verdicts = [&kept, &lost, &lost_run].map(|mark| put_back.judge(mark));
        assert_eq!(
            verdicts,
            [
                MarkVerdict::Agrees,
                MarkVerdict::WentBack,
                MarkVerdict::WentBack
            ]
        );
    }

    #[test]
    fn a_loss_is_news_once_and_a_second_loss_is_news_again_whatever_the_clock_says() {
        let mut first = Timeline::resume(b"secret", Vec::new());
        let snapshot = first.count_commit().0;
        let lost = first.count_commit().1;
        let mut put_back = Timeline::resume(b"secret", vec![snapshot]);
        assert!(put_back.is_of_this_era(&lost));
        put_back.begin_era(&lost, 0);
        let answered = put_back.count_commit().0;
        let lost_again = put_back.count_commit().1;

        let restarted = Timeline::resume(b"secret", vec![snapshot, answered]);
        assert_eq!(
            [&lost, &lost_again].map(|mark| restarted.is_of_this_era(mark)),
            [false, true]
        );
        assert!(Timeline::resume(b"secret", vec![snapshot]).is_of_this_era(&lost_again));
    }

    #[test]
    fn a_node_cannot_make_a_mark_up() {
        let mut timeline = Timeline::resume(b"secret", Vec::new());
        let mut mark = timeline.count_commit().1.to_vec();
        mark[16] = 1;
        assert!(!timeline.has_lost_own_commits(&mark));
        assert_eq!(
            [timeline.judge(&mark), timeline.judge(&[])],
            [MarkVerdict::CannotTell; 2]
        );
    }
}
