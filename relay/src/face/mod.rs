//! How the relay is found and known: its keys, the certificates that it shows, and the bearings
//! that it gives out.

pub(crate) mod acme;
pub(crate) mod given;
mod keys;

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use drover_host::private_file;
use drover_proto::v1::{RelayInfo, ReleaseKey};
use drover_transport::{Certificates, Credentials, RelayUrl, Trust, local_address};
pub(crate) use keys::Keys;
use tokio::sync::watch;

use crate::store::Store;

pub(crate) struct Face {
    pub relay_id: String,
    /// The address that nodes and people are given.
    pub url: RelayUrl,
    pub certificates: Certificates,
    pub relay_info: watch::Sender<RelayInfo>,
    /// Why the last try to get a certificate by ACME failed, if it did.
    pub certificate_trouble: watch::Sender<Option<String>>,
    /// The names in its own certificates. Drover needs none of them; curl and browsers do.
    hosts: Vec<String>,
    ca_file: PathBuf,
    known: Mutex<Known>,
    /// Held from reading the keys to using them, so that older ones never replace newer.
    turn: tokio::sync::Mutex<()>,
}

pub(crate) struct Known {
    keys: Keys,
    /// One for each of its CAs, newest first.
    own: Vec<Credentials>,
    /// For clients that have pinned none of those.
    pub public: Option<Credentials>,
    /// What newcomers are to trust in place of the relay's own CA.
    pub outer: Option<Trust>,
    pub relays: Vec<RelayUrl>,
    /// Of a release that was signed elsewhere.
    pub release_keys: Option<Vec<ReleaseKey>>,
}

impl Face {
    pub(crate) fn new(
        relay_id: String,
        keys: Keys,
        url: RelayUrl,
        bound: SocketAddr,
        ca_file: PathBuf,
    ) -> anyhow::Result<Self> {
        let hosts = vec![
            url.host().to_owned(),
            "localhost".to_owned(),
            local_address(bound).ip().to_string(),
        ];
        let (certificates, relay_info, own, public, outer, relays, release_keys) =
            Default::default();
        let known = Mutex::new(Known {
            keys: keys.clone(),
            own,
            public,
            outer,
            relays,
            release_keys,
        });
        let face = Self {
            relay_id,
            url,
            certificates,
            relay_info,
            hosts,
            ca_file,
            known,
            certificate_trouble: Default::default(),
            turn: Default::default(),
        };
        face.use_keys(keys).map(|()| face)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn keys(&self) -> Keys {
        self.known().keys.clone()
    }

    /// Takes up keys that another relay has stored.
    pub(crate) async fn follow_store(&self, store: &Store) -> anyhow::Result<()> {
        let _turn = self.turn.lock().await;
        let keys = Keys::load(store).await?;
        if keys == self.keys() {
            Ok(())
        } else {
            self.use_keys(keys)
        }
    }

    pub(crate) async fn rotate(
        &self,
        store: &Store,
        edit: impl FnOnce(&mut Keys) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let _turn = self.turn.lock().await;
        let mut keys = Keys::load(store).await?;
        edit(&mut keys)?;
        keys.save(store).await?;
        self.use_keys(keys)
    }

    fn use_keys(&self, keys: Keys) -> anyhow::Result<()> {
        let own = keys.issue(&self.relay_id, &self.hosts)?;
        // It is only a copy, for curl and browsers, so a full disk does not stop the relay.
        if std::fs::read_to_string(&self.ca_file).ok() != Some(keys.roots())
            && let Err(error) = private_file::write(&self.ca_file, keys.roots().as_bytes())
        {
            tracing::warn!("cannot write {}: {error}", self.ca_file.display());
        }
        self.change(|known| (known.keys, known.own) = (keys, own));
        Ok(())
    }

    pub(crate) fn change(&self, edit: impl FnOnce(&mut Known)) {
        let mut known = self.known();
        edit(&mut known);
        self.certificates
            .show(known.public.iter().chain(&known.own).cloned().collect());
        let roots = known
            .outer
            .iter()
            .cloned()
            .chain(known.own.iter().map(Credentials::trust));
        let relay_info = RelayInfo {
            pins: roots.flat_map(|trust| trust.to_wire()).collect(),
            relays: known.relays.iter().map(ToString::to_string).collect(),
            release_keys: known
                .release_keys
                .as_ref()
                .unwrap_or(&known.keys.releases.keys)
                .clone(),
        };
        self.relay_info
            .send_if_modified(|old| std::mem::replace(old, relay_info) != *old);
    }

    /// Its own CAs, newest first, which are good at any address that leads straight to it.
    pub(crate) fn own_trust(&self) -> Trust {
        Trust {
            pins: self
                .known()
                .own
                .iter()
                .flat_map(|own| own.trust().pins)
                .collect(),
        }
    }

    /// What a token tells its holder to trust.
    pub(crate) fn trust(&self) -> Trust {
        let known = self.known();
        known
            .outer
            .clone()
            .or(known.own.first().map(Credentials::trust))
            .unwrap_or_default()
    }
}
