//! Names and small conveniences for the generated types.

use std::fmt;

use bytes::Bytes;
use data_encoding::BASE64;
use serde_json::Value;

use crate::{
    ErrorCode,
    limits::PIECE_BYTES,
    v1::{
        AttemptId, Captured, Kind, NodeState, Outcome, Pace, Piece, Problem, Report, rollout::Stage,
    },
};

impl Outcome {
    pub const ALL: [Self; 12] = [
        Self::Waiting,
        Self::Running,
        Self::Succeeded,
        Self::Unchanged,
        Self::Failed,
        Self::TimedOut,
        Self::Cancelled,
        Self::RolledBack,
        Self::Refused,
        Self::Undelivered,
        Self::Skipped,
        Self::Uncertain,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Unchanged => "unchanged",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::RolledBack => "rolled_back",
            Self::Refused => "refused",
            Self::Undelivered => "undelivered",
            Self::Skipped => "skipped",
            Self::Uncertain | Self::Unspecified => "uncertain",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|outcome| outcome.name() == name)
    }

    /// Whether this is an outcome, rather than the state before one.
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Succeeded | Self::Unchanged)
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Device => "device",
            Self::Unspecified => "unknown",
        }
    }
}

impl NodeState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Busy => "busy",
            Self::Paused => "paused",
            Self::Offline => "offline",
            Self::Unspecified => "unknown",
        }
    }
}

impl Pace {
    /// One canary, then batches of a quarter, halting at the first failure.
    pub const CAREFUL: Self = Self {
        concurrency: 0,
        batch_nodes: 0,
        batch_percent: 25,
        canary: 1,
        max_failures: Some(0),
    };

    /// Which batch the node at `position` of `nodes` is in. Later batches have higher numbers.
    pub fn batch_of(&self, position: u32, nodes: u32) -> u32 {
        let size = if self.batch_percent > 0 {
            (nodes * self.batch_percent / 100).max(1)
        } else {
            self.batch_nodes
        };
        position.checked_sub(self.canary).map_or(0, |after_canary| {
            1 + after_canary.checked_div(size).unwrap_or(0)
        })
    }
}

impl Piece {
    pub fn split(mut rest: Bytes) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let bytes = rest.split_to(rest.len().min(PIECE_BYTES));
            (!bytes.is_empty()).then(|| Self {
                bytes,
                last: rest.is_empty(),
            })
        })
    }
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Previewing => "previewing",
            Self::Pending => "pending",
            Self::Rolling => "rolling",
            Self::Paused => "paused",
            Self::RollingBack => "rolling_back",
            Self::Done => "done",
        }
    }
}

impl Report {
    /// The value without its attachment. One that is not JSON is given as a string.
    pub fn bare_value(&self) -> Option<Value> {
        let text = [&self.private_value, &self.value]
            .into_iter()
            .find(|text| !text.is_empty())?;
        Some(text.parse().unwrap_or_else(|_| text.clone().into()))
    }

    /// The value with its attachment in place, in base64.
    pub fn whole_value(&self) -> Option<Value> {
        let mut value = self.bare_value()?;
        if let Some(attachment) = &self.attachment
            && let Some((parent, name)) = attachment.pointer.rsplit_once('/')
            && let Some(Value::Object(parent)) = value.pointer_mut(parent)
        {
            parent.insert(name.to_owned(), BASE64.encode(&attachment.data).into());
        }
        Some(value)
    }

    pub fn of(outcome: Outcome) -> Self {
        Self {
            outcome: outcome.into(),
            ..Self::default()
        }
    }

    /// An outcome with its reason.
    pub fn because(outcome: Outcome, code: ErrorCode, message: impl fmt::Display) -> Self {
        Self {
            error: Some(Problem::new(code, message)),
            ..Self::of(outcome)
        }
    }

    pub fn with_problem(outcome: Outcome, problem: Problem) -> Self {
        Self {
            error: Some(problem),
            ..Self::of(outcome)
        }
    }

    /// The attempt may have taken effect; `phase` is the last thing known of it.
    pub fn uncertain(phase: &str, code: ErrorCode, message: impl fmt::Display) -> Self {
        Self {
            phase: phase.to_owned(),
            ..Self::because(Outcome::Uncertain, code, message)
        }
    }

    /// Whether history holds less output than the command wrote.
    pub fn is_truncated(&self) -> bool {
        [&self.stdout, &self.stderr]
            .into_iter()
            .flatten()
            .any(|stream| stream.omitted > 0)
    }

    /// The same result without its output and value, for where those do not fit.
    pub fn without_bulk(&self) -> Self {
        let dropped = (!self.value.is_empty()).then(|| {
            Problem::new(
                ErrorCode::ValueLost,
                "the node could not keep this result's value",
            )
        });
        Self {
            stdout: self.stdout.as_ref().map(Captured::without_bytes),
            stderr: self.stderr.as_ref().map(Captured::without_bytes),
            value: String::new(),
            private_value: String::new(),
            attachment: None,
            error: self.error.clone().or(dropped),
            ..self.clone()
        }
    }
}

impl Captured {
    /// Says only how much was written.
    pub fn without_bytes(&self) -> Self {
        Self {
            omitted: self.written(),
            ..Self::default()
        }
    }

    /// How many bytes the command wrote.
    pub fn written(&self) -> u64 {
        self.omitted
            .saturating_add((self.head.len() + self.tail.len()) as u64)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.job, self.step)
    }
}
