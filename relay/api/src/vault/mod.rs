//! The ways to open the vault: a key file, a passphrase, or a key in the relay's SSH agent.

mod ssh;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use argon2::{Algorithm, Argon2, Params, Version};
use drover_core::{
    commands::{
        AddUnlockMethod, Audit, InheritVaultKey, NoteVaultLocked, OpenVault, RemoveUnlockMethod,
    },
    vault::{KEY_FILE, KEY_FILE_HEADER, UnlockMethod, VaultKey, key_in},
};
use drover_host::private_file;
use drover_proto::{
    ErrorCode, ids,
    v1::{Problem, VaultState, vault_request::Order},
};
use drover_store::SharedState;
use tokio::sync::Mutex;

const PASSPHRASE: &str = "passphrase";
const SSH_KEY: &str = "ssh-key:";
const MIN_PASSPHRASE_CHARS: usize = 12;
const ARGON2_MEMORY_KIB: u32 = 64 << 10;
const ARGON2_PASSES: u32 = 3;

/// Requests take turns, which also bounds the memory that passphrases cost.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Clone)]
pub struct VaultKeeper {
    pub state: SharedState,
    pub key_file: PathBuf,
}

/// What the leader of a cluster gives the others. It never passes through the database.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct SharedVaultKeys {
    key: Option<VaultKey>,
    /// Whether a key file is one of the ways to open the vault.
    uses_file: bool,
    key_file: Option<String>,
}

/// What a relay of a cluster holds for when it leads.
#[derive(Default)]
pub struct VaultKeyCache {
    /// The key comes from an earlier term, or from the leader.
    pub key: Option<VaultKey>,
    key_file: Option<String>,
}

impl VaultKeyCache {
    /// The key file follows the leader's, but one that is not known to be a copy of it is never
    /// touched.
    pub fn take_in(&mut self, share: SharedVaultKeys, path: &Path) -> io::Result<()> {
        self.key = share.key.or(self.key.take());
        if share.uses_file && share.key_file.is_none() {
            return Ok(());
        }
        let known = std::mem::replace(&mut self.key_file, share.key_file);
        if known.is_some() && known != self.key_file && fs::read_to_string(path).ok() == known {
            fs::remove_file(path)?;
        }
        if let Some(text) = &self.key_file
            && !path.exists()
        {
            private_file::write(path, text.as_bytes())?;
        }
        Ok(())
    }
}

impl VaultKeeper {
    /// Makes the vault at the first start. Later it opens it, if that needs nobody's help.
    pub async fn open_at_start(&self, inherited: Option<VaultKey>) -> Result<(), Problem> {
        if self.methods()?.is_empty() {
            return self.add_key_file("relay").await;
        }
        let is_open = self.state.apply(InheritVaultKey { key: inherited })?;
        if !is_open && let Err(problem) = self.unlock(None).await {
            tracing::warn!("the vault is locked, so changes that use secrets will fail: {problem}");
            self.state.apply(NoteVaultLocked {
                why: problem.message,
            })?;
        }
        Ok(())
    }

    pub fn share(&self) -> Result<SharedVaultKeys, Problem> {
        let uses_file = self.methods()?.iter().any(|method| method.name == KEY_FILE);
        let key_file = fs::read_to_string(&self.key_file)
            .ok()
            .filter(|_| uses_file);
        Ok(SharedVaultKeys {
            key: self.state.read(|core| core.vault_key().cloned())?,
            uses_file,
            key_file,
        })
    }

    pub async fn handle(&self, actor: &str, order: Option<Order>) -> Result<VaultState, Problem> {
        let _turn = TURN.lock().await;
        match order {
            None => {}
            Some(Order::Unlock(passphrase)) => {
                self.unlock(Some(passphrase).filter(|passphrase| !passphrase.is_empty()))
                    .await?;
                self.state.apply(Audit {
                    actor,
                    action: "vault",
                    subject: "vault",
                    detail: "unlock".to_owned(),
                })?;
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
            open: self.state.read(|core| core.vault_key().is_some())?,
            methods,
        })
    }

    fn methods(&self) -> Result<Vec<UnlockMethod>, Problem> {
        self.state.read(|core| core.unlock_methods().to_vec())
    }

    /// With a passphrase it tries that; without, every other method.
    async fn unlock(&self, passphrase: Option<String>) -> Result<(), Problem> {
        let mut failure = Problem::new(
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
            match wrapping.and_then(|wrapping| method.unwrap_key(&wrapping).ok_or_else(wrong)) {
                Ok(key) => return self.state.apply(OpenVault { key }),
                Err(problem) => failure = problem,
            }
        }
        Err(failure)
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
        self.state
            .commit(AddUnlockMethod {
                actor,
                name,
                salt,
                wrapping: &wrapping,
            })
            .await
    }

    async fn remove(&self, actor: &str, name: &str) -> Result<(), Problem> {
        self.state
            .commit(RemoveUnlockMethod { actor, name })
            .await?;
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
    ) -> Result<VaultKey, Problem> {
        let keeper = self.clone();
        let method = method.to_owned();
        let salt = salt.to_vec();
        blocking(move || match (passphrase, method.strip_prefix(SSH_KEY)) {
            (Some(passphrase), _) => stretch(&passphrase, &salt).map_err(Problem::invalid),
            (None, Some(fingerprint)) => {
                Ok(VaultKey::from(ids::sha256(&ssh::sign(fingerprint, &salt)?)))
            }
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

fn stretch(passphrase: &str, salt: &[u8]) -> Result<VaultKey, argon2::Error> {
    let params = Params::new(ARGON2_MEMORY_KIB, ARGON2_PASSES, 1, None)?;
    let mut key = [0; 32];
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params).hash_password_into(
        passphrase.as_bytes(),
        salt,
        &mut key,
    )?;
    Ok(VaultKey::from(key))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Problem::new(ErrorCode::RelayFault, error))?
}
