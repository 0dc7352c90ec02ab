//! A home's sign-ins, shared by every process that uses that home.

mod contents;
mod contexts;
mod disk;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use contexts::{Context, choose_context};
use drover_proto::{
    ErrorCode,
    v1::{Problem, RelayInfo},
};
use drover_transport::{Connection, RelayUrl, Trust};

use self::{
    contents::Contents,
    disk::{Disk, Lock},
};
use crate::sign_in::{Scope, SignIn, Tokens, oauth};

/// `sign-ins.json` in a home. Clones share the tokens that could not be written to it.
#[derive(Clone)]
pub struct Store {
    disk: Disk,
    /// The context that was chosen for this process, which is used in place of the current one.
    context: Option<String>,
    unsaved: Arc<Mutex<BTreeMap<RelayUrl, Unsaved>>>,
}

/// A refreshed pair that the file does not have yet.
struct Unsaved {
    /// What the file has instead. Once it has anything else, a login or logout has overtaken this
    /// pair.
    stored: Tokens,
    newest: Tokens,
}

impl Store {
    pub fn new(home: &Path) -> Self {
        Self {
            disk: Disk::new(home),
            context: contexts::chosen(),
            unsaved: Arc::default(),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.disk.path()
    }

    /// Writes the file with `writer`, so that tests can make the disk fail.
    #[doc(hidden)]
    pub fn with_writer(
        mut self,
        writer: impl Fn(&Path, &[u8]) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.disk.writer = Arc::new(writer);
        self
    }

    /// The sign-in that commands use.
    pub fn current(&self) -> Result<SignIn, Problem> {
        let contents = self.read()?;
        let relay = self.relay_in_use(&contents)?;
        relay
            .as_ref()
            .and_then(|url| contents.sign_in(url))
            .ok_or_else(|| not_signed_in(relay.as_ref()))
    }

    pub fn get(&self, url: &RelayUrl) -> Result<Option<SignIn>, Problem> {
        Ok(self.read()?.sign_in(url))
    }

    /// The current relay, even after a logout.
    pub fn last_relay(&self) -> Result<Option<RelayUrl>, Problem> {
        self.relay_in_use(&self.read()?)
    }

    /// Makes current an operator's sign-in that a relay in this process has issued. Entries with
    /// the same pins are that relay on an earlier port, and are dropped.
    pub async fn adopt(
        &self,
        url: RelayUrl,
        trust: Trust,
        access_token: String,
        refresh_token: String,
        expires_in: Duration,
    ) -> Result<(), Problem> {
        let tokens = Tokens::new(access_token, refresh_token, expires_in);
        self.change(|contents| {
            let earlier = contents
                .relays
                .extract_if(.., |_, entry| entry.trust.overlaps(&trust));
            let name = earlier.filter_map(|(_, entry)| entry.name).last();
            contents.insert(SignIn {
                url: url.clone(),
                relays: Vec::new(),
                trust,
                scope: Scope::Operator,
                tokens,
            });
            if let Some(name) = name {
                contents.set_name(&url, &name);
            }
        })
        .await
    }

    /// Takes note of the relay's present roots and addresses. Each refresh does so too.
    pub async fn follow(&self, url: &RelayUrl, relay_info: &RelayInfo) -> Result<(), Problem> {
        self.change(|contents| contents.update_relay_info(url, relay_info))
            .await
    }

    /// Touches neither the disk nor the relay while the token in `sign_in` is fresh, except to
    /// retry a write that failed.
    pub async fn access_token(
        &self,
        sign_in: &SignIn,
        connection: &Connection,
    ) -> Result<String, Problem> {
        if sign_in.tokens.is_fresh() && self.unsaved().is_empty() {
            return Ok(sign_in.tokens.access_token.clone());
        }
        self.renew(&sign_in.url, None, connection).await
    }

    /// Makes a call with an access token. It is repeated, with a new token, only if the relay
    /// refused the first one and so did nothing.
    pub async fn with_access_token<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        sign_in: &SignIn,
        connection: &Connection,
        call: impl Fn(&str) -> F,
    ) -> Result<T, Problem> {
        let token = self.access_token(sign_in, connection).await?;
        match call(&token).await {
            Err(problem) if problem.code() == ErrorCode::NotSignedIn => {
                let token = self
                    .replace_rejected(&sign_in.url, &token, connection)
                    .await?;
                call(&token).await
            }
            answer => answer,
        }
    }

    /// Renews a token that seemed fresh but was refused, as happens after a clock was set.
    pub async fn replace_rejected(
        &self,
        url: &RelayUrl,
        rejected: &str,
        connection: &Connection,
    ) -> Result<String, Problem> {
        self.renew(url, Some(rejected), connection).await
    }

    pub(in crate::sign_in) fn find_current(&self) -> Result<Option<SignIn>, Problem> {
        match self.last_relay()? {
            Some(url) => self.get(&url),
            None => Ok(None),
        }
    }

    pub(in crate::sign_in) fn trust(&self, url: &RelayUrl) -> Result<Option<Trust>, Problem> {
        Ok(self.read()?.relays.remove(url).map(|entry| entry.trust))
    }

    /// Returns the sign-in that it replaces.
    pub(in crate::sign_in) async fn insert(
        &self,
        sign_in: &SignIn,
    ) -> Result<Option<SignIn>, Problem> {
        self.change(|contents| {
            match self
                .context
                .as_deref()
                .filter(|_| sign_in.scope == Scope::Operator)
            {
                Some(name) => contents.insert_as(name, sign_in.clone()),
                None => contents.insert(sign_in.clone()),
            }
        })
        .await
    }

    pub(in crate::sign_in) async fn forget(&self, url: &RelayUrl) -> Result<(), Problem> {
        self.change(|contents| contents.set_tokens(url, None)).await
    }

    /// Holds the lock from the read to the write, so that one refresh serves every waiting process.
    async fn renew(
        &self,
        url: &RelayUrl,
        rejected: Option<&str>,
        connection: &Connection,
    ) -> Result<String, Problem> {
        let lock = self.disk.lock().await?;
        let mut contents = self.read_locked(&lock)?;
        let held = contents
            .sign_in(url)
            .ok_or_else(|| not_signed_in(Some(url)))?
            .tokens;
        let is_usable = held.is_fresh() && rejected != Some(&held.access_token);
        let tokens = if is_usable {
            held
        } else {
            self.refresh(&lock, url, held, connection).await?
        };
        if !self.unsaved().is_empty() {
            contents.set_tokens(url, Some(tokens.clone()));
            if let Some(relay_info) = oauth::relay_info(connection).await {
                contents.update_relay_info(url, &relay_info);
            }
            // On failure the pair stays in memory, and the next call tries again.
            let _ = self.save(&lock, &contents).await;
        }
        Ok(tokens.access_token)
    }

    /// Leaves the new pair among the unsaved.
    async fn refresh(
        &self,
        lock: &Lock,
        url: &RelayUrl,
        old: Tokens,
        connection: &Connection,
    ) -> Result<Tokens, Problem> {
        let refreshed = oauth::refresh(url, connection, &old).await;
        match &refreshed {
            Ok(newest) => {
                let mut unsaved = self.unsaved();
                let stored = unsaved.remove(url).map_or(old, |earlier| earlier.stored);
                unsaved.insert(
                    url.clone(),
                    Unsaved {
                        stored,
                        newest: newest.clone(),
                    },
                );
            }
            Err(problem) if problem.code() == ErrorCode::NotSignedIn => {
                let mut contents = self.read_locked(lock)?;
                contents.set_tokens(url, None);
                // The relay's reason matters more than a failure to drop tokens that no longer
                // work.
                let _ = self.save(lock, &contents).await;
            }
            Err(_) => {}
        }
        refreshed
    }

    async fn change<T>(&self, edit: impl FnOnce(&mut Contents) -> T) -> Result<T, Problem> {
        let lock = self.disk.lock().await?;
        let mut contents = self.read_locked(&lock)?;
        let result = edit(&mut contents);
        self.save(&lock, &contents).await.map(|()| result)
    }

    async fn save(&self, lock: &Lock, contents: &Contents) -> Result<(), Problem> {
        self.disk.write(lock, contents).await?;
        self.unsaved().clear();
        Ok(())
    }

    fn read(&self) -> Result<Contents, Problem> {
        Ok(self.with_unsaved(self.disk.read()?))
    }

    /// Only under the lock is the file sure to be the latest, so only here are overtaken pairs
    /// dropped.
    fn read_locked(&self, _: &Lock) -> Result<Contents, Problem> {
        let contents = self.disk.read()?;
        self.unsaved()
            .retain(|url, unsaved| unsaved.continues(url, &contents));
        Ok(self.with_unsaved(contents))
    }

    fn with_unsaved(&self, mut contents: Contents) -> Contents {
        for (url, unsaved) in self.unsaved().iter() {
            if unsaved.continues(url, &contents) {
                contents.set_tokens(url, Some(unsaved.newest.clone()));
            }
        }
        contents
    }

    fn unsaved(&self) -> MutexGuard<'_, BTreeMap<RelayUrl, Unsaved>> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Unsaved {
    fn continues(&self, url: &RelayUrl, contents: &Contents) -> bool {
        contents
            .sign_in(url)
            .is_some_and(|sign_in| sign_in.tokens.refresh_token == self.stored.refresh_token)
    }
}

pub(in crate::sign_in) fn not_signed_in(relay: Option<&RelayUrl>) -> Problem {
    let message = match relay {
        Some(url) => format!("not signed in to {url}; run `drover login {url}`"),
        None => "not signed in; run `drover login URL`, or start a relay here with `drover up`"
            .to_owned(),
    };
    Problem::new(ErrorCode::NotSignedIn, message)
}
