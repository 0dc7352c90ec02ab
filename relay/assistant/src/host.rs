//! The assistant's view of the relay.

use drover_mcp::{Channel, Fleet};
use drover_proto::v1::{ModelLimits, Problem};
use serde::{Deserialize, Serialize};

/// A person, or one of their tokens. It is stored as JSON with a conversation that is being
/// answered.
#[derive(Clone, Serialize, Deserialize)]
pub struct Actor {
    pub person: String,
    pub token: String,
    pub name: String,
}

/// What the assistant needs of the relay.
pub trait Host: Send + Sync {
    /// Connects to the operators' API, as the actor or as a model of theirs.
    fn channel(&self, actor: &Actor, model: Option<ModelLimits>) -> Channel;
    /// Returns the name and value of every secret, so that none reaches a provider. The last of a
    /// name is the newest.
    fn secrets(&self) -> Result<Vec<(String, String)>, Problem>;
    fn audit(&self, actor: &str, action: &'static str, subject: &str, detail: String);
    /// Says whether the actor may write the memory of the node with this id, or of the fleet.
    fn may_write_memory(&self, actor: &Actor, node: Option<&str>) -> bool;
}

impl dyn Host {
    /// Returns the operators' API with the actor's own rights.
    pub(crate) fn operator_api(&self, actor: &Actor) -> Fleet {
        Fleet(self.channel(actor, None))
    }

    /// Returns the operators' API as a model of the actor.
    pub(crate) fn model_api(&self, actor: &Actor, limits: ModelLimits) -> Fleet {
        Fleet(self.channel(actor, Some(limits)))
    }
}
