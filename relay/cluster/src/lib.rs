//! Several relays on one PostgreSQL. Each holds connections. One, the leader, has the core, and the
//! others pass their requests on to it.
//!
//! The crate may use `drover-store`, the database, the transport and NATS. It decides who leads,
//! and leaves what leading and following mean to a [`LocalRelay`].
//!
//! Start reading at [`ClusterMember::run`].

mod election;
mod membership;
mod memory;
mod nats;
mod notifier;
mod options;
mod peers;
mod private_flag;

pub use election::{ClusterMember, LocalRelay};
pub use memory::MemoryMirror;
pub use options::Options;
pub use peers::Peers;
pub use private_flag::Private;
