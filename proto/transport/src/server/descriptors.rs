//! Keeps TCP connections from using up the process's open files, which its database needs too.

use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit};

/// Half of the limit, and at most this many, is kept for everything that is not a connection.
const MAX_RESERVE: u64 = 256;

/// The limit belongs to the process, so all of its listeners share one count.
static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

/// Counts one connection until it is dropped.
pub(super) struct Descriptor(());

#[derive(Debug, thiserror::Error)]
#[error(
    "{connections} TCP connections are all that the limit of {limit} open files allows; raise the \
     hard limit (`ulimit -Hn`, or LimitNOFILE= in the unit) and restart the relay, or open its \
     UDP port, since QUIC needs no file"
)]
pub(super) struct OutOfFiles {
    connections: u64,
    limit: u64,
}

impl Descriptor {
    /// A listener without TLS may use half of the reserve, so that health checks and metrics still
    /// get an answer.
    pub(super) fn take(may_use_reserve: bool) -> Result<Self, OutOfFiles> {
        // It is read each time, so that a limit that is raised with `prlimit` takes effect.
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let reserve = (limit / 2).min(MAX_RESERVE);
        let room = limit
            - if may_use_reserve {
                reserve / 2
            } else {
                reserve
            };
        let connections = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
        let descriptor = Self(());
        if connections < room {
            Ok(descriptor)
        } else {
            Err(OutOfFiles { connections, limit })
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        CONNECTIONS.fetch_sub(1, Ordering::Relaxed);
    }
}
