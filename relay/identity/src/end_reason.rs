//! Why a sign-in ends, and what its holder is then told.

use drover_proto::{ErrorCode, v1::Problem};

use crate::errors::{not_signed_in, unknown_sign_in};

#[derive(Clone, Copy)]
pub(crate) enum EndReason {
    Logout,
    TokenReused,
    CodeReplayed,
    PasswordChanged,
    Idle,
    ByAdmin,
    Disabled,
    Removed,
    ProviderRefused,
    NotAdmitted,
    Unconfirmed,
    ListenerGone,
    DatabaseRolledBack,
}

impl EndReason {
    const ALL: &[Self] = &[
        Self::Logout,
        Self::TokenReused,
        Self::CodeReplayed,
        Self::PasswordChanged,
        Self::Idle,
        Self::ByAdmin,
        Self::Disabled,
        Self::Removed,
        Self::ProviderRefused,
        Self::NotAdmitted,
        Self::Unconfirmed,
        Self::ListenerGone,
        Self::DatabaseRolledBack,
    ];

    /// Returns the name by which it is stored and audited.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Logout => "logout",
            Self::TokenReused => "refresh_token_reused",
            Self::CodeReplayed => "code_replayed",
            Self::PasswordChanged => "password_changed",
            Self::Idle => "idle",
            Self::ByAdmin => "by_admin",
            Self::Disabled => "disabled",
            Self::Removed => "removed",
            Self::ProviderRefused => "provider_refused",
            Self::NotAdmitted => "no_longer_allowed",
            Self::Unconfirmed => "unconfirmed",
            Self::ListenerGone => "plain_http_ended",
            Self::DatabaseRolledBack => "went_back",
        }
    }

    pub(crate) fn problem(self) -> Problem {
        let account_error = |how| {
            Problem::new(
                ErrorCode::NotSignedIn,
                format!("this account has been {how}; ask an admin"),
            )
        };
        not_signed_in(match self {
            Self::Logout => "this sign-in was ended by a logout",
            Self::TokenReused => {
                "this sign-in was ended because an old refresh token was used again, which happens \
                 when the reply to a refresh is lost or the token has been copied"
            }
            Self::CodeReplayed => {
                "this sign-in was ended because its authorisation code was used twice"
            }
            Self::PasswordChanged => "this sign-in was ended by a change of password",
            Self::Idle => "this sign-in has expired from lack of use",
            Self::ByAdmin => "this sign-in was ended by an admin",
            Self::ProviderRefused => {
                "this sign-in was ended because its provider no longer accepts it"
            }
            Self::NotAdmitted => {
                "this sign-in was ended because its account has left the allowed domains and groups"
            }
            Self::Unconfirmed => {
                "this sign-in has expired, since its provider has not confirmed it for too long"
            }
            Self::ListenerGone => {
                "this sign-in was made over plain HTTP, so it ended when the relay stopped"
            }
            Self::DatabaseRolledBack => {
                "this sign-in was ended because the relay's database was put back to an earlier \
                 state (a relay's own home is signed in again when it restarts)"
            }
            Self::Disabled => return account_error("disabled"),
            Self::Removed => return account_error("removed"),
        })
    }

    /// Returns what to tell the holder of a sign-in that was stored as ended under this name.
    pub(crate) fn explain(name: &str) -> Problem {
        Self::ALL
            .iter()
            .copied()
            .find(|reason| reason.name() == name)
            .map_or_else(unknown_sign_in, Self::problem)
    }
}
