//! Picks the log entries that were asked for, and makes them fit to be shown.

use drover_ops::mask::CUT_MARK;
use drover_proto::{ErrorCode, v1::Problem};
use regex_lite::{Regex, RegexBuilder};

use crate::{masks::LatestMasks, task::Task};

const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub(super) struct LogFilter {
    pattern: Option<Regex>,
    masks: LatestMasks,
}

impl LogFilter {
    pub(super) fn new(task: &Task, pattern: Option<&str>) -> Result<Self, Problem> {
        // As with journalctl, a pattern in lower case matches either case.
        let build = |pattern: &str| {
            RegexBuilder::new(pattern)
                .case_insensitive(pattern == pattern.to_lowercase())
                .build()
        };
        Ok(Self {
            pattern: pattern
                .map(build)
                .transpose()
                .map_err(|error| Problem::invalid(format!("--grep: {error}")))?,
            masks: LatestMasks::load(task.dir())
                .map_err(|error| Problem::new(ErrorCode::CannotStart, error))?,
        })
    }

    pub(super) fn pass(&mut self, message: &str) -> Option<String> {
        // It is masked first, or a pattern could spell a secret out letter by letter.
        let mut message = self.masks.get().text(message);
        if self
            .pattern
            .as_ref()
            .is_some_and(|pattern| !pattern.is_match(&message))
        {
            return None;
        }
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message += CUT_MARK;
        }
        Some(message)
    }
}
