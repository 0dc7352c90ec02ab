//! Machines made of namespaces, and a network of them around a relay.

mod cgroup;
mod host;
mod machine;
mod site;

pub use host::{AGENT, Host, INSTALL_TIMEOUT};
pub use machine::{Machine, needs};
pub use site::{RELAY_IP, RELAY_NAME, RELAY_URL, Site};
