//! Why a provider did not confirm somebody.

use std::fmt;

use drover_proto::{ErrorCode, text::inert_line, v1::Problem};

/// Each variant holds the rest of a sentence that starts with "the provider".
pub(crate) enum ProviderError {
    /// It has said no, and would again.
    Refused(String),
    /// It has said nothing that can be relied on.
    Unavailable(String),
}

impl ProviderError {
    /// Adds the causes of the error, which its own text leaves out.
    pub(super) fn unavailable(what: &str, error: &dyn std::error::Error) -> Self {
        let causes =
            std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string);
        let causes = causes.collect::<Vec<_>>().join(": ");
        let advice = if causes.contains("UnknownIssuer") {
            ", as its CA is not in --provider-ca"
        } else {
            ""
        };
        Self::Unavailable(format!("{what}{advice} ({causes})"))
    }
}

impl fmt::Display for ProviderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(reason) | Self::Unavailable(reason)) = self;
        write!(f, "the provider {:.400}", inert_line(reason))
    }
}

impl From<ProviderError> for Problem {
    fn from(error: ProviderError) -> Self {
        let code = if matches!(error, ProviderError::Refused(_)) {
            ErrorCode::NotSignedIn
        } else {
            ErrorCode::Unreachable
        };
        Self::new(
            code,
            format!("{error}; try again, or tell the relay's admin"),
        )
    }
}

impl From<Problem> for ProviderError {
    fn from(problem: Problem) -> Self {
        Self::Unavailable(format!("cannot be used: {problem}"))
    }
}
