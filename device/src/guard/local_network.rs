//! Tells local hosts, which are on this machine or its private network, from those of the public
//! web.
//!
//! A page of the public web may not call a local host. A browser sees to that only while it dials
//! by itself, so behind a proxy the device has to: the engine knows which page calls, and this
//! knows which hosts are local.

use std::{collections::HashSet, net::IpAddr, sync::Mutex};

use drover_host::mutex::lock;
use url::Host;

use super::{ConnectError, Guard, Target, addresses::names_this_machine};

/// Once this many are known, every other name that is not plainly local counts as public too.
const MAX_PUBLIC_NAMES: usize = 100_000;

pub const NO_LOCAL_CALLS: &str = "a page of the public web may not call a local address";

/// The names that have been taken for public. One that later leads to a local address may be
/// rebinding.
#[derive(Default)]
pub struct PublicNames(Mutex<HashSet<Host>>);

pub fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        // 100.64.0.0/10 is for carriers' and VPNs' own networks.
        IpAddr::V4(v4) => {
            v4.is_loopback()
                || v4.is_private()
                || v4.is_unspecified()
                || v4.to_bits() >> 22 == 0x191
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unspecified(),
    }
}

impl PublicNames {
    pub fn note(&self, host: &Host) {
        let mut names = lock(&self.0);
        if names.len() < MAX_PUBLIC_NAMES {
            names.insert(host.clone());
        }
    }

    /// A job may open a name that has moved, as when its machine has joined a VPN.
    pub fn forget(&self, host: &Host) {
        lock(&self.0).remove(host);
    }

    fn has(&self, host: &Host) -> bool {
        let names = lock(&self.0);
        names.contains(host) || (names.len() == MAX_PUBLIC_NAMES && !names_this_machine(host))
    }
}

impl Guard {
    /// A name that is found to be public stays so, since a page may be let through to it on the
    /// strength of that.
    pub async fn is_local(&self, host: &Host) -> bool {
        if self.is_known_public(host) {
            return false;
        }
        let is_found = self
            .resolver
            .resolve(host)
            .await
            .unwrap_or_default()
            .into_iter()
            .any(is_local);
        if !is_found {
            self.public_names.note(host);
        }
        is_found
    }

    /// It goes by the latest lookup, however old. It makes none.
    pub fn is_known_local(&self, host: &Host) -> bool {
        !self.is_known_public(host) && self.resolver.latest(host).into_iter().any(is_local)
    }

    pub fn is_known_public(&self, host: &Host) -> bool {
        self.public_names.has(host)
    }

    /// Leaves a public name only its public addresses. Its pages could otherwise read a local
    /// service as their own.
    pub(super) fn without_rebinding(
        &self,
        target: &Target,
        found: Vec<IpAddr>,
    ) -> Result<Vec<IpAddr>, ConnectError> {
        if found.is_empty() || !self.is_known_public(&target.host) {
            return Ok(found);
        }
        let public: Vec<IpAddr> = found
            .into_iter()
            .filter(|address| !is_local(*address))
            .collect();
        if public.is_empty() {
            let why = "was a public name and now leads to a local address; if it has moved, open \
                       it with `navigate`";
            return Err(ConnectError::Denied(format!("{} {why}", target.host)));
        }
        Ok(public)
    }
}
