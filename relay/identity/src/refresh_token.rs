//! The form of a refresh token.

use drover_proto::ids;

use crate::{
    secrets::{digest, random_secret},
    signing::SigningKeys,
};

/// A token reads `FAMILY.SECRET`. The family is the same throughout a sign-in and known only to
/// those who have held one of its tokens, so any old token is recognised from one row, however
/// often it rotated.
///
/// The family of a sign-in that was made over plain HTTP starts with `LISTENER~`. The family's hash
/// is what finds the sign-in, so a holder cannot change or remove that part.
pub(crate) struct RefreshToken(pub(crate) String);

impl RefreshToken {
    pub(crate) fn first(listener: Option<&str>) -> Self {
        let prefix = listener
            .map(|listener| format!("{listener}~"))
            .unwrap_or_default();
        Self(format!("{prefix}{}.{}", ids::secret(), random_secret()))
    }

    /// Returns the one plain HTTP listener at which the sign-in works, if it was made at one.
    pub(crate) fn listener(&self) -> Option<&str> {
        self.family().split_once('~').map(|(listener, _)| listener)
    }

    pub(crate) fn family_hash(&self) -> String {
        digest(self.family())
    }

    fn family(&self) -> &str {
        self.0.split_once('.').map_or("", |(family, _)| family)
    }

    pub(crate) fn successor(&self, keys: &SigningKeys) -> Self {
        Self(format!("{}.{}", self.family(), keys.successor(&self.0)))
    }
}
