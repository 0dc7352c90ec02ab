//! The operation by which a rollout sees a site. It is Drover's own, and no method of Kelpie's.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Method};
use crate::operations::{Effect, Hidden, ModelScope, Operation, Revision, entry};

pub static VERIFY: Operation = entry!(Verify);

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Verify {
    /// The whole address
    pub url: String,
    /// Text that the page must show
    pub text: Option<String>,
}

impl Method for Verify {
    const NAME: &str = "verify";
    const HELP: &str = "Load a page afresh in a tab of its own, and fail unless it answers well";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}
