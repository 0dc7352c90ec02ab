//! Secrets at rest: each sealed with XChaCha20-Poly1305 under one random key, which is wrapped
//! once for each way of opening the vault.

use std::collections::BTreeMap;

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use drover_proto::{ErrorCode, ids, ids::JobId, v1::Problem};
use prost::Message;

/// The name of the method that opens the vault with a key file.
pub const KEY_FILE: &str = "key-file";
pub const KEY_FILE_HEADER: &str = "drover-vault-key-1 ";
const NONCE_BYTES: usize = 24;
const GENERATED_CHARS: usize = 32;

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct VaultKey([u8; 32]);

impl From<[u8; 32]> for VaultKey {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

/// One value of a secret, and who may have it. The tags are a stored format: never reuse one.
#[derive(Clone, PartialEq, Message)]
pub struct SealedSecret {
    /// The number rises with each value that is set.
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub selector: String,
    /// The ids that the selector's names stood for, sorted. Empty if it has only labels.
    #[prost(string, repeated, tag = "4")]
    pub nodes: Vec<String>,
    #[prost(string, tag = "5")]
    pub set_by: String,
    #[prost(uint64, tag = "6")]
    pub set_ms: u64,
    #[prost(bool, tag = "7")]
    pub generated: bool,
    #[prost(bytes, tag = "8")]
    pub value: Vec<u8>,
}

/// One way to open the vault. The tags are a stored format.
#[derive(Clone, PartialEq, Message)]
pub struct UnlockMethod {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes, tag = "2")]
    pub salt: Vec<u8>,
    #[prost(bytes, tag = "3")]
    wrapped: Vec<u8>,
    /// Nothing, sealed under the vault's key, by which that key is known.
    #[prost(bytes, tag = "4")]
    witness: Vec<u8>,
}

pub(crate) struct Vault {
    /// There is no key while the vault is locked.
    pub key: Option<VaultKey>,
    /// Why it did not open at the start.
    pub why_locked: Option<String>,
    pub methods: Vec<UnlockMethod>,
    /// The values of each name are in order, oldest first.
    secrets: BTreeMap<String, Vec<SealedSecret>>,
    last_number: u64,
    /// What has been removed since the relay started, which is still kept from models.
    retired: Vec<SealedSecret>,
}

impl VaultKey {
    /// The nonce comes first.
    fn seal(&self, msg: &[u8], aad: &[u8]) -> Vec<u8> {
        let nonce = ids::random::<NONCE_BYTES>();
        let sealed =
            XChaCha20Poly1305::new(&self.0.into()).encrypt(&nonce.into(), Payload { msg, aad });
        [
            &nonce[..],
            &sealed.expect("a secret is far smaller than the cipher's limit"),
        ]
        .concat()
    }

    fn open(&self, sealed: &[u8], aad: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        XChaCha20Poly1305::new(&self.0.into())
            .decrypt(&(*nonce).into(), Payload { msg, aad })
            .ok()
    }
}

impl UnlockMethod {
    pub(crate) fn new(name: String, salt: Vec<u8>, wrapping: &VaultKey, key: &VaultKey) -> Self {
        Self {
            wrapped: wrapping.seal(&key.0, name.as_bytes()),
            witness: key.seal(&[], &[]),
            name,
            salt,
        }
    }

    /// The vault's key, if `wrapping` is the key of this method.
    pub fn unwrap_key(&self, wrapping: &VaultKey) -> Option<VaultKey> {
        wrapping
            .open(&self.wrapped, self.name.as_bytes())?
            .try_into()
            .ok()
            .map(VaultKey)
    }
}

impl SealedSecret {
    /// Sealed along with the value, so that whoever can write the database cannot widen a scope.
    fn scope(&self) -> Vec<u8> {
        Self {
            name: self.name.clone(),
            selector: self.selector.clone(),
            nodes: self.nodes.clone(),
            ..Self::default()
        }
        .encode_to_vec()
    }
}

impl Vault {
    pub fn new(methods: Vec<UnlockMethod>, stored: Vec<SealedSecret>) -> Self {
        let last_number = stored.last().map_or(0, |secret| secret.number);
        let mut secrets: BTreeMap<String, Vec<SealedSecret>> = BTreeMap::new();
        for secret in stored {
            secrets.entry(secret.name.clone()).or_default().push(secret);
        }
        Self {
            key: None,
            why_locked: None,
            methods,
            secrets,
            last_number,
            retired: Vec::new(),
        }
    }

    pub fn warning(&self) -> Option<String> {
        let why = self
            .why_locked
            .as_deref()
            .unwrap_or("`drover vault` shows how it opens");
        self.key
            .is_none()
            .then(|| format!("the vault is locked, so jobs that use secrets fail: {why}"))
    }

    pub fn is_key(&self, key: &VaultKey) -> bool {
        self.methods
            .iter()
            .any(|method| key.open(&method.witness, &[]).is_some())
    }

    pub fn all(&self) -> impl Iterator<Item = &SealedSecret> {
        self.secrets.values().flatten()
    }

    pub fn named(&self, name: &str) -> &[SealedSecret] {
        self.secrets.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, about: SealedSecret, value: &str) -> Result<SealedSecret, Problem> {
        let value = self
            .key
            .as_ref()
            .ok_or_else(locked)?
            .seal(value.as_bytes(), &about.scope());
        self.last_number += 1;
        let sealed = SealedSecret {
            number: self.last_number,
            value,
            ..about
        };
        self.secrets
            .entry(sealed.name.clone())
            .or_default()
            .push(sealed.clone());
        Ok(sealed)
    }

    /// Returns `None` while the vault is locked.
    pub fn seal_body(&self, job: &JobId, body: &[u8]) -> Option<Vec<u8>> {
        Some(self.key.as_ref()?.seal(body, job.as_str().as_bytes()))
    }

    pub fn unseal_body(&self, job: &JobId, sealed: &[u8]) -> Option<Vec<u8>> {
        self.key.as_ref()?.open(sealed, job.as_str().as_bytes())
    }

    pub fn remove(&mut self, name: &str, numbers: &[u64]) {
        let values = self.secrets.get_mut(name).into_iter();
        self.retired.extend(
            values
                .flat_map(|values| values.extract_if(.., |value| numbers.contains(&value.number))),
        );
    }

    /// It rises whenever a value is set.
    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    pub fn all_with_retired(&self) -> impl Iterator<Item = &SealedSecret> {
        self.retired.iter().chain(self.all())
    }

    /// Each name and value, the retired ones first.
    pub fn values(&self) -> Result<Vec<(String, String)>, Problem> {
        self.all_with_retired()
            .map(|secret| Ok((secret.name.clone(), self.unseal(secret)?)))
            .collect()
    }

    pub fn unseal(&self, secret: &SealedSecret) -> Result<String, Problem> {
        let value = self
            .key
            .as_ref()
            .ok_or_else(locked)?
            .open(&secret.value, &secret.scope());
        let damaged = || {
            Problem::new(
                ErrorCode::VaultDamaged,
                format!("the secret `{}` is damaged; set it again", secret.name),
            )
        };
        value
            .and_then(|value| String::from_utf8(value).ok())
            .ok_or_else(damaged)
    }
}

/// Makes up a value of letters and digits, which need no quoting in any file.
pub fn generate() -> String {
    let bytes = std::iter::repeat_with(ids::random::<64>).flatten();
    bytes
        .filter(u8::is_ascii_alphanumeric)
        .take(GENERATED_CHARS)
        .map(char::from)
        .collect()
}

pub(crate) fn locked() -> Problem {
    Problem::new(
        ErrorCode::VaultLocked,
        "the relay's vault is locked; `drover vault` shows how it opens",
    )
}

/// The wrapping key that the text of a key file stands for.
pub fn key_in(key_file: &str, salt: &[u8]) -> Option<VaultKey> {
    let secret = key_file
        .trim_start_matches('\u{feff}')
        .trim()
        .strip_prefix(KEY_FILE_HEADER)?;
    Some(VaultKey(ids::sha256(&[salt, secret.as_bytes()].concat())))
}

/// Whether the vault opens with a key file, but not with one of these contents.
pub fn is_wrong_key_file(methods: &[UnlockMethod], contents: &[u8]) -> bool {
    let opens = |method: &UnlockMethod| {
        method.unwrap_key(&key_in(&String::from_utf8_lossy(contents), &method.salt)?)
    };
    methods
        .iter()
        .any(|method| method.name == KEY_FILE && opens(method).is_none())
}
