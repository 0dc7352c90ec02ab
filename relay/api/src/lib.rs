//! The relay's gRPC services, and the authentication that stands before them.
//!
//! The crate may use the relay's core, store, links and TLS, and its identity and assistant. A
//! handler checks who is calling, looks up whatever is in history, and then gives the core one
//! command or reads a snapshot. The rules themselves are in the core.
//!
//! Start reading at [`Api`], which mounts the services. `auth.rs` identifies each caller, and
//! `jobs.rs` takes a job from its request to the core.

mod access;
mod assistant;
mod auth;
mod entry;
mod fleet_updates;
mod in_process;
mod invites;
mod job_views;
mod jobs;
mod keys;
mod link;
mod live_masks;
mod model_sessions;
mod operator;
mod people;
mod plans;
mod recordings;
mod releases;
mod router;
mod services;
mod streams;
mod vault;
mod watcher;

pub use auth::admit_model;
pub use entry::{ConsoleUrls, EntryRelay, console_link};
pub use in_process::InProcessClient;
pub use invites::Inviter;
pub use releases::{Releases, programs_in};
pub use router::GrpcRouters;
pub use services::{Api, Backends};
pub use vault::{SharedVaultKeys, VaultKeeper, VaultKeyCache};
