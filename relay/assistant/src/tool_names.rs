//! The names of the assistant's own tools. Conversations store them.

pub(crate) const PROPOSE_PLAN: &str = "propose_plan";
pub(crate) const GENERATE_SECRET: &str = "generate_secret";
pub(crate) const MEMORY_READ: &str = "memory_read";
pub(crate) const MEMORY_NOTE: &str = "memory_note";
