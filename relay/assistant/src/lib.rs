//! The assistant: conversations in which a model looks at nodes and proposes changes.
//!
//! It has no way to a node but the operators' API, which it calls as a model of the person who
//! spoke last. So the relay's authorisation, and not anything here, decides which of its jobs wait
//! for a person. It may use the database and Drover's libraries, and knows the relay only as a
//! [`Host`].
//!
//! Start reading at [`Assistant::say`]. It starts a `turn`, which asks the model and carries out
//! its calls until it has no more. A `conversation` is what people see, and the `history` is what
//! the model is sent of it. `decisions` handles a person's yes, no or stop, `rules` says what each
//! mode allows, and `masks` keeps secrets from the model.

mod approved_plan;
mod assistant;
mod cards;
mod conversation;
mod conversations;
mod decisions;
mod history;
mod host;
mod masks;
mod memory;
mod providers;
mod recovery;
mod rules;
mod store;
mod tool_names;
mod tools;
mod turn;

pub use assistant::Assistant;
pub use host::{Actor, Host};
pub use memory::MemoryReplica;
pub use providers::key_name;
pub use rules::MODEL_NAME;
