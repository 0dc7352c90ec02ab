//! Looks up host names, once for all the connections of a page.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs},
    sync::{Arc, Mutex},
};

use drover_host::mutex::lock;
use tokio::{
    sync::{OnceCell, Semaphore},
    time::{Instant, timeout},
};
use url::Host;

use super::addresses::names_this_machine;
use crate::{
    limits::{LOOKUP_LIFETIME, LOOKUP_TIMEOUT, MAX_CACHED_LOOKUPS, MAX_RUNNING_LOOKUPS},
    task::spawn_blocking,
};

pub struct Resolver {
    cache: Mutex<HashMap<String, Arc<Lookup>>>,
    threads: Arc<Semaphore>,
}

struct Lookup {
    begun: Instant,
    found: OnceCell<Vec<IpAddr>>,
}

impl Lookup {
    /// A name that was not found may be there a moment later.
    fn is_fresh(&self) -> bool {
        self.begun.elapsed() < LOOKUP_LIFETIME
            && self.found.get().is_none_or(|found| !found.is_empty())
    }
}

impl Resolver {
    pub fn new() -> Self {
        Self {
            cache: Mutex::default(),
            threads: Arc::new(Semaphore::new(MAX_RUNNING_LOOKUPS)),
        }
    }

    /// The list is empty for a name that does not resolve here. There is none if no answer came in
    /// time.
    pub async fn resolve(&self, host: &Host) -> Option<Vec<IpAddr>> {
        if let Some(fixed) = fixed_addresses(host) {
            return Some(fixed);
        }
        let name = host.to_string();
        let lookup = self.lookup(&name);
        timeout(
            LOOKUP_TIMEOUT,
            lookup.found.get_or_init(|| self.ask_system(name)),
        )
        .await
        .ok()
        .cloned()
    }

    /// Returns what the latest lookup found, if one is still kept.
    pub fn latest(&self, host: &Host) -> Vec<IpAddr> {
        let kept = || {
            lock(&self.cache)
                .get(&host.to_string())?
                .found
                .get()
                .cloned()
        };
        fixed_addresses(host).or_else(kept).unwrap_or_default()
    }

    pub fn forget(&self) {
        lock(&self.cache).clear();
    }

    fn lookup(&self, name: &str) -> Arc<Lookup> {
        let mut cache = lock(&self.cache);
        if let Some(fresh) = cache.get(name).filter(|lookup| lookup.is_fresh()) {
            return fresh.clone();
        }
        if cache.len() >= MAX_CACHED_LOOKUPS {
            cache.clear();
        }
        let lookup = Arc::new(Lookup {
            begun: Instant::now(),
            found: OnceCell::new(),
        });
        cache.insert(name.to_owned(), lookup.clone());
        lookup
    }

    async fn ask_system(&self, name: String) -> Vec<IpAddr> {
        let permit = self.threads.clone().acquire_owned().await;
        let asking = spawn_blocking(move || {
            // The permit is held by the thread, which runs on after a timeout.
            let _permit = permit;
            (name, 0)
                .to_socket_addrs()
                .into_iter()
                .flatten()
                .map(|socket| socket.ip())
                .collect()
        });
        asking.await.unwrap_or_default()
    }
}

/// There are none for a name that has to be looked up.
fn fixed_addresses(host: &Host) -> Option<Vec<IpAddr>> {
    match host {
        Host::Ipv4(address) => Some(vec![(*address).into()]),
        Host::Ipv6(address) => Some(vec![(*address).into()]),
        Host::Domain(_) => names_this_machine(host)
            .then(|| vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
    }
}
