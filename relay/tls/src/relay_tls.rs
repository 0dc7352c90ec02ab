//! The certificates that the relay shows just now, and the `RelayInfo` that it gives out.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use drover_host::private_file;
use drover_proto::v1::{RelayInfo, ReleaseKey};
use drover_store::Store;
use drover_transport::{Certificates, Credentials, RelayUrl, Trust, local_address};
use tokio::sync::watch;

use crate::keys::Keys;

pub struct RelayTls {
    pub relay_id: String,
    /// The address that nodes and people are given.
    pub url: RelayUrl,
    pub certificates: Certificates,
    pub relay_info: watch::Sender<RelayInfo>,
    /// Why the last try to get a certificate by ACME failed, if it did.
    pub certificate_failure: watch::Sender<Option<String>>,
    /// The names in its own certificates. Drover needs none of them; curl and browsers do.
    hosts: Vec<String>,
    ca_file: PathBuf,
    published: Mutex<Published>,
    /// It is held from reading the keys to using them, so that older ones never replace newer.
    turn: tokio::sync::Mutex<()>,
}

pub struct Published {
    keys: Keys,
    /// There is one for each of its CAs, newest first.
    own: Vec<Credentials>,
    /// This one is for clients that have pinned none of those.
    pub public: Option<Credentials>,
    /// What newcomers are to trust in place of the relay's own CA.
    pub outer: Option<Trust>,
    pub relays: Vec<RelayUrl>,
    /// The keys of a release that was signed elsewhere.
    pub release_keys: Option<Vec<ReleaseKey>>,
}

impl RelayTls {
    pub fn new(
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

        let published = Mutex::new(Published {
            keys: keys.clone(),
            own: Vec::new(),
            public: None,
            outer: None,
            relays: Vec::new(),
            release_keys: None,
        });
        let tls = Self {
            relay_id,
            url,
            certificates: Certificates::default(),
            relay_info: watch::Sender::default(),
            hosts,
            ca_file,
            published,
            certificate_failure: Default::default(),
            turn: Default::default(),
        };
        tls.use_keys(keys)?;
        Ok(tls)
    }

    fn published(&self) -> MutexGuard<'_, Published> {
        self.published
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn keys(&self) -> Keys {
        self.published().keys.clone()
    }

    /// Takes up keys that another relay has stored.
    pub async fn follow_store(&self, store: &Store) -> anyhow::Result<()> {
        let _turn = self.turn.lock().await;
        let keys = Keys::load(store).await?;
        if keys == self.keys() {
            Ok(())
        } else {
            self.use_keys(keys)
        }
    }

    pub async fn rotate(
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
        self.change(|published| (published.keys, published.own) = (keys, own));
        Ok(())
    }

    pub fn change(&self, edit: impl FnOnce(&mut Published)) {
        let mut published = self.published();
        edit(&mut published);
        self.certificates.set_chains(
            published
                .public
                .iter()
                .chain(&published.own)
                .cloned()
                .collect(),
        );
        let roots = published
            .outer
            .iter()
            .cloned()
            .chain(published.own.iter().map(Credentials::trust));
        let relay_info = RelayInfo {
            pins: roots.flat_map(|trust| trust.to_wire()).collect(),
            relays: published.relays.iter().map(ToString::to_string).collect(),
            release_keys: published
                .release_keys
                .as_ref()
                .unwrap_or(&published.keys.releases.keys)
                .clone(),
        };
        self.relay_info
            .send_if_modified(|old| std::mem::replace(old, relay_info) != *old);
    }

    /// Its own CAs, newest first, which are good at any address that leads straight to it.
    pub fn own_trust(&self) -> Trust {
        Trust {
            pins: self
                .published()
                .own
                .iter()
                .flat_map(|own| own.trust().pins)
                .collect(),
        }
    }

    /// What a token tells its holder to trust.
    pub fn trust(&self) -> Trust {
        let published = self.published();
        published
            .outer
            .clone()
            .or(published.own.first().map(Credentials::trust))
            .unwrap_or_default()
    }
}
