//! How far a job has got, and so which outcome an error amounts to. There is no I/O here.

use drover_proto::v1::{Outcome, Report};

use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    /// Nothing has been changed.
    Untouched,
    /// A change was sent and the browser has not said what came of it.
    InFlight(Change),
    /// Every change that was sent has been answered or stopped.
    Touched,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Navigation,
    Script,
    Input,
    Tabs,
    Dialog,
    /// The change is to cookies, settings or whatever else the browser keeps.
    Store,
}

impl Change {
    fn phase(self) -> &'static str {
        match self {
            Self::Navigation => "navigating",
            Self::Script => "running the script",
            Self::Input => "sending input",
            Self::Tabs => "changing tabs",
            Self::Dialog => "answering the dialog",
            Self::Store => "changing what the browser keeps",
        }
    }
}

impl Progress {
    pub fn report(self, error: &Error) -> Report {
        let outcome = match (self, error) {
            (Self::InFlight(change), _) => {
                return Report::uncertain(
                    change.phase(),
                    error.code(),
                    format!("this may have taken effect: {error}"),
                );
            }
            (Self::Untouched, Error::Declined(_) | Error::Dialog(_)) => Outcome::Refused,
            (_, Error::TimedOut(_) | Error::ElementTimedOut(..)) => Outcome::TimedOut,
            (_, Error::Cancelled) => Outcome::Cancelled,
            _ => Outcome::Failed,
        };
        Report::because(outcome, error.code(), error)
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::ErrorCode;

    use super::*;

    #[test]
    fn only_an_untouched_job_is_refused_and_an_unanswered_change_is_always_uncertain() {
        let declined = Error::declined(ErrorCode::BrowserDenied, "no");
        assert_eq!(
            Progress::Untouched.report(&declined).outcome(),
            Outcome::Refused
        );
        assert_eq!(
            Progress::Touched.report(&declined).outcome(),
            Outcome::Failed
        );
        for error in [
            declined,
            Error::Cancelled,
            Error::TimedOut(1),
            Error::BrowserGone,
        ] {
            let report = Progress::InFlight(Change::Input).report(&error);
            assert_eq!(
                (report.outcome(), report.phase.as_str()),
                (Outcome::Uncertain, "sending input")
            );
        }
    }
}
