//! The vault's key, and the ways to open it. Files, passphrases and SSH agents stay outside the
//! core, which is given only the keys that they yield.

use drover_proto::{ErrorCode, ids, v1::Problem};

use super::Core;
use crate::vault::{UnlockMethod, VaultKey, locked};

impl Core {
    /// The vault's key, or `None` while it is locked.
    pub fn vault_key(&self) -> Option<&VaultKey> {
        self.vault.key.as_ref()
    }

    pub fn unlock_methods(&self) -> &[UnlockMethod] {
        &self.vault.methods
    }

    pub fn vault_warning(&self) -> Option<String> {
        self.vault.warning()
    }

    /// The name and the value of every secret, so that they can be kept from models.
    pub fn secret_values(&self) -> Result<Vec<(String, String)>, Problem> {
        self.vault.values()
    }

    pub(super) fn inherit_vault_key(&mut self, key: Option<VaultKey>) -> bool {
        self.vault.key = key.filter(|key| self.vault.is_key(key));
        self.unseal_bodies();
        self.vault.key.is_some()
    }

    pub(super) fn open_vault(&mut self, key: VaultKey) {
        self.vault.key = Some(key);
        self.unseal_bodies();
    }

    pub(super) fn note_vault_locked(&mut self, why: String) {
        self.vault.why_locked = Some(why);
    }

    pub(super) fn add_unlock_method(
        &mut self,
        actor: &str,
        name: String,
        salt: Vec<u8>,
        wrapping: &VaultKey,
    ) -> Result<(), Problem> {
        let (key, mut methods) = match self.vault.key.clone() {
            Some(key) => (key, self.vault.methods.clone()),
            // With nothing in it, a vault whose key is lost can start afresh.
            None if self.vault.all().next().is_none() => {
                (VaultKey::from(ids::random()), Vec::new())
            }
            None => return Err(locked()),
        };
        let detail = format!("add {name}");
        methods.retain(|method| method.name != name);
        methods.push(UnlockMethod::new(name, salt, wrapping, &key));
        self.vault.key = Some(key);
        self.save_unlock_methods(actor, detail, methods);
        Ok(())
    }

    pub(super) fn remove_unlock_method(&mut self, actor: &str, name: &str) -> Result<(), Problem> {
        if self.vault.key.is_none() {
            return Err(locked());
        }
        let mut others = self.vault.methods.clone();
        others.retain(|method| method.name != name);
        if others.len() == self.vault.methods.len() {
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
        self.save_unlock_methods(actor, format!("remove {name}"), others);
        Ok(())
    }

    fn save_unlock_methods(&mut self, actor: &str, detail: String, methods: Vec<UnlockMethod>) {
        self.audit(actor, "vault", "vault", detail);
        self.effects.writes.methods = Some(methods.clone());
        self.vault.methods = methods;
    }
}
