//! What the relay keeps: its SQL, the group commit, and the files of its folder, backups included.
//!
//! The crate may use `drover-core`, `drover-database` and `drover-identity`. It knows nothing of
//! gRPC, and reaches nodes only through a [`LinkSink`].
//!
//! Start reading at [`SharedState`], which holds the core under its lock and stores the effects of
//! its commands. [`Store`] has the queries, and [`folder`] opens, trims, backs up and restores a
//! database.

mod access;
mod audit;
mod clock;
pub mod damage;
pub mod files;
pub mod folder;
mod history;
mod metrics;
mod model_sessions;
mod prune;
mod recordings;
mod restore;
mod revive;
mod runs;
mod state;
mod store;
mod undos;
mod witness;
mod write;

pub use access::core_person;
pub use clock::Clock;
pub use history::Page;
pub use metrics::StateMetrics;
pub use recordings::Recording;
pub use state::{CallCutoff, LeaderLease, LinkSink, Mailbox, SharedState};
pub use store::{Store, unreadable};
pub use witness::last_mark;
