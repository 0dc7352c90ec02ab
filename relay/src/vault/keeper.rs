//! The ways to open the vault: a key file, a passphrase, or a key in the relay's SSH agent.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use argon2::{Algorithm, Argon2, Params, Version};
use drover_host::private_file;
use drover_proto::{
    ErrorCode, ids,
    v1::{Problem, VaultState, vault_request::Order},
};
use tokio::sync::Mutex;

use super::{Key, Method, locked, ssh};
use crate::hub::Hub;

const KEY_FILE: &str = "key-file";
const PASSPHRASE: &str = "passphrase";
const SSH_KEY: &str = "ssh-key:";
const KEY_FILE_HEADER: &str = "drover-vault-key-1 ";
const MIN_PASSPHRASE_CHARS: usize = 12;
const ARGON2_MEMORY_KIB: u32 = 64 << 10;
const ARGON2_PASSES: u32 = 3;

/// Orders take turns, which also bounds the memory that passphrases cost.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Clone)]
pub(crate) struct Keeper {
    pub hub: Hub,
    pub key_file: PathBuf,
}

/// What the leader of a cluster gives the others. It never passes through the database.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Share {
    key: Option<Key>,
    /// Whether a key file is one of the ways to open the vault.
    uses_file: bool,
    key_file: Option<String>,
}

/// What a relay of a cluster holds for when it leads.
#[derive(Default)]
pub(crate) struct Heritage {
    /// From an earlier term, or from the leader.
    pub key: Option<Key>,
    key_file: Option<String>,
}

impl Heritage {
    /// The key file follows the leader's, but one that is not known to be a copy of it is never
    /// touched.
    pub(crate) fn take_in(&mut self, share: Share, path: &Path) -> io::Result<()> {
        self.key = share.key.or(self.key.take());
        if share.uses_file && share.key_file.is_none() {
            return Ok(());
        }
        let known = std::mem::replace(&mut self.key_file, share.key_file);
        if known.is_some() && known != self.key_file && fs::read_to_string(path).ok() == known {
            fs::remove_file(path)?;
        }
        self.key_file
            .iter()
            .filter(|_| !path.exists())
            .try_for_each(|text| private_file::write(path, text.as_bytes()))
    }
}

impl Keeper {
    /// Makes the vault at the first start. Later it opens it, if that needs nobody's help.
    pub(crate) async fn open_at_start(&self, inherited: Option<Key>) -> Result<(), Problem> {
        if self.methods()?.is_empty() {
            return self.add_key_file("relay").await;
        }
        let is_open = self.hub.with(|state| {
            state.vault.key = inherited.filter(|key| state.vault.is_key(key));
            state.vault.key.is_some()
        })?;
        if !is_open && let Err(problem) = self.unlock(None).await {
            tracing::warn!("the vault is locked, so changes that use secrets will fail: {problem}");
            self.hub
                .with(|state| state.vault.why_locked = Some(problem.message))?;
        }
        Ok(())
    }

    pub(crate) fn share(&self) -> Result<Share, Problem> {
        let uses_file = self.methods()?.iter().any(|method| method.name == KEY_FILE);
        let key_file = fs::read_to_string(&self.key_file)
            .ok()
            .filter(|_| uses_file);
        Ok(Share {
            key: self.hub.with(|state| state.vault.key.clone())?,
            uses_file,
            key_file,
        })
    }

    pub(crate) async fn obey(
        &self,
        actor: &str,
        order: Option<Order>,
    ) -> Result<VaultState, Problem> {
        let _turn = TURN.lock().await;
        match order {
            None => {}
            Some(Order::Unlock(passphrase)) => {
                self.unlock(Some(passphrase).filter(|passphrase| !passphrase.is_empty()))
                    .await?;
                self.hub
                    .with(|state| state.audit(actor, "vault", "vault", "unlock".to_owned()))?;
            }
            Some(Order::AddKeyFile(_)) => self.add_key_file(actor).await?,
            Some(Order::AddPassphrase(passphrase))
                if passphrase.chars().count() < MIN_PASSPHRASE_CHARS =>
            {
                return Err(Problem::invalid(format!(
                    "a passphrase needs {MIN_PASSPHRASE_CHARS} characters or more"
                )));
            }
            Some(Order::AddPassphrase(passphrase)) => {
                self.add(actor, PASSPHRASE.to_owned(), Some(passphrase))
                    .await?
            }
            Some(Order::AddSshKey(wanted)) => {
                let fingerprint = blocking(move || ssh::choose(&wanted)).await?;
                self.add(actor, [SSH_KEY, &fingerprint].concat(), None)
                    .await?;
            }
            Some(Order::Remove(name)) => self.remove(actor, &name).await?,
        }
        let methods = self
            .methods()?
            .into_iter()
            .map(|method| method.name)
            .collect();
        Ok(VaultState {
            open: self.hub.with(|state| state.vault.key.is_some())?,
            methods,
        })
    }

    fn methods(&self) -> Result<Vec<Method>, Problem> {
        self.hub.with(|state| state.vault.methods.clone())
    }

    /// With a passphrase it tries that; without, every other method.
    async fn unlock(&self, passphrase: Option<String>) -> Result<(), Problem> {
        let mut trouble = Problem::new(
            ErrorCode::VaultLocked,
            match passphrase {
                Some(_) => "the vault has no passphrase; `drover vault` shows how it opens",
                None => "it opens only with its passphrase; run `drover vault unlock`",
            },
        );
        for method in self
            .methods()?
            .into_iter()
            .filter(|method| (method.name == PASSPHRASE) == passphrase.is_some())
        {
            let wrong = || {
                Problem::new(
                    ErrorCode::NotAllowed,
                    format!("that {} does not open the vault", method.name),
                )
            };
            let wrapping = self
                .wrapping_key(&method.name, &method.salt, passphrase.clone())
                .await;
            match wrapping.and_then(|wrapping| method.unwrap(&wrapping).ok_or_else(wrong)) {
                Ok(key) => return self.hub.with(|state| state.vault.key = Some(key)),
                Err(problem) => trouble = problem,
            }
        }
        Err(trouble)
    }

    async fn add_key_file(&self, actor: &str) -> Result<(), Problem> {
        // One that is there may be an admin's own, or open a copy of this vault.
        if !self.key_file.exists() {
            let contents = format!("{KEY_FILE_HEADER}{}{}\n", ids::secret(), ids::secret());
            private_file::write(&self.key_file, contents.as_bytes())
                .map_err(|error| self.bad_key_file(&error))?;
        }
        self.add(actor, KEY_FILE.to_owned(), None).await
    }

    async fn add(
        &self,
        actor: &str,
        name: String,
        passphrase: Option<String>,
    ) -> Result<(), Problem> {
        let salt = ids::random::<32>().to_vec();
        let wrapping = self.wrapping_key(&name, &salt, passphrase).await?;
        let adding = self.hub.change(|state| {
            let (key, mut methods) = match state.vault.key.clone() {
                Some(key) => (key, state.vault.methods.clone()),
                // With nothing in it, a vault whose key is lost can start afresh.
                None if state.vault.all().next().is_none() => (Key(ids::random()), Vec::new()),
                None => return Err(locked()),
            };
            methods.retain(|method| method.name != name);
            methods.push(Method::new(name.clone(), salt, &wrapping, &key));
            state.set_vault(actor, format!("add {name}"), Some(key), methods);
            Ok(())
        });
        adding.await
    }

    async fn remove(&self, actor: &str, name: &str) -> Result<(), Problem> {
        let removing = self.hub.change(|state| {
            let key = state.vault.key.clone().ok_or_else(locked)?;
            let others: Vec<Method> = state
                .vault
                .methods
                .iter()
                .filter(|method| method.name != name)
                .cloned()
                .collect();
            if others.len() == state.vault.methods.len() {
                return Err(Problem::new(
                    ErrorCode::NoMatch,
                    "the vault has no such method; `drover vault` lists them",
                ));
            }
            if others.is_empty() {
                return Err(Problem::invalid(
                    "that is the only way to open the vault; add another first",
                ));
            }
            state.set_vault(actor, format!("remove {name}"), Some(key), others);
            Ok(())
        });
        removing.await?;
        if name == KEY_FILE
            && let Err(error) = fs::remove_file(&self.key_file)
        {
            tracing::warn!("{}", self.bad_key_file(&error));
        }
        Ok(())
    }

    async fn wrapping_key(
        &self,
        method: &str,
        salt: &[u8],
        passphrase: Option<String>,
    ) -> Result<Key, Problem> {
        let (keeper, method, salt) = (self.clone(), method.to_owned(), salt.to_vec());
        blocking(move || match (passphrase, method.strip_prefix(SSH_KEY)) {
            (Some(passphrase), _) => stretch(&passphrase, &salt).map_err(Problem::invalid),
            (None, Some(fingerprint)) => Ok(Key(ids::sha256(&ssh::sign(fingerprint, &salt)?))),
            (None, None) => {
                let text = fs::read_to_string(&keeper.key_file)
                    .map_err(|error| keeper.bad_key_file(&error))?;
                key_in(&text, &salt)
                    .ok_or_else(|| keeper.bad_key_file(&io::Error::other("Drover did not make it")))
            }
        })
        .await
    }

    fn bad_key_file(&self, error: &io::Error) -> Problem {
        let why = format!(
            "cannot use the key file {}: {error}; check --vault-key",
            self.key_file.display()
        );
        Problem::new(ErrorCode::VaultLocked, why)
    }
}

fn key_in(key_file: &str, salt: &[u8]) -> Option<Key> {
    let secret = key_file
        .trim_start_matches('\u{feff}')
        .trim()
        .strip_prefix(KEY_FILE_HEADER)?;
    Some(Key(ids::sha256(&[salt, secret.as_bytes()].concat())))
}

/// Whether the vault opens with a key file, but not with one of these contents.
pub(crate) fn is_wrong_key_file(methods: &[Method], contents: &[u8]) -> bool {
    let opens =
        |method: &Method| method.unwrap(&key_in(&String::from_utf8_lossy(contents), &method.salt)?);
    methods
        .iter()
        .any(|method| method.name == KEY_FILE && opens(method).is_none())
}

fn stretch(passphrase: &str, salt: &[u8]) -> Result<Key, argon2::Error> {
    let (params, mut key) = (
        Params::new(ARGON2_MEMORY_KIB, ARGON2_PASSES, 1, None)?,
        [0; 32],
    );
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params).hash_password_into(
        passphrase.as_bytes(),
        salt,
        &mut key,
    )?;
    Ok(Key(key))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Problem::new(ErrorCode::RelayFault, error))?
}
