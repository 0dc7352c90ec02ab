//! Which job a command is about.

use drover_proto::v1::SubmitRequest;

pub enum Source {
    /// This command submits the job.
    New(SubmitRequest),
    Existing {
        id: String,
        /// This command has cancelled the job, so it has done well if the job merely ends.
        cancelled: bool,
    },
}

impl Source {
    pub fn existing(id: &str) -> Self {
        Self::Existing {
            id: id.to_owned(),
            cancelled: false,
        }
    }

    pub(super) fn id(&self) -> &str {
        match self {
            Self::New(SubmitRequest { job: id, .. }) | Self::Existing { id, .. } => id,
        }
    }

    pub(super) fn is_new(&self) -> bool {
        matches!(self, Self::New(_))
    }
}
