//! The errors that several modules give.

use drover_database as sql;
use drover_proto::{ErrorCode, v1::Problem};

/// The cause goes only to the log, since the caller may be anybody.
pub(crate) fn database_failed(error: sql::Error) -> Problem {
    tracing::error!(%error, "the authority cannot use the database");
    Problem::new(
        ErrorCode::Unreachable,
        "the relay cannot use its database just now; try again, or see the relay's log",
    )
}

pub(crate) fn not_signed_in(cause: &str) -> Problem {
    Problem::new(
        ErrorCode::NotSignedIn,
        format!("{cause}; sign in again with `drover login`"),
    )
}

pub(crate) fn unknown_sign_in() -> Problem {
    not_signed_in("this sign-in has expired, or was made at another relay")
}

pub(crate) fn wrong_password() -> Problem {
    Problem::new(
        ErrorCode::NotSignedIn,
        "the user name or the password is wrong; check both and try again",
    )
}
