//! On whose authority something is done.

use drover_proto::v1::ModelLimits;

/// A person, or one of their tokens. The tags are a stored format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Principal {
    #[prost(string, tag = "1")]
    pub person: String,
    /// The id of the token, unless the person acts by their own sign-in.
    #[prost(string, optional, tag = "2")]
    pub token: Option<String>,
    /// There are limits only if it is a model that acts for them.
    #[prost(message, optional, tag = "3")]
    pub model: Option<ModelLimits>,
}

impl Principal {
    pub fn person(id: &str) -> Self {
        Self {
            person: id.to_owned(),
            ..Self::default()
        }
    }

    /// A person may take up what their tokens began, but a token only what it began itself, and a
    /// model only what a model did.
    pub fn acts_for(&self, other: &Self) -> bool {
        self.person == other.person
            && (self.token.is_none() || self.token == other.token)
            && (self.model.is_none() || other.model.is_some())
    }
}
