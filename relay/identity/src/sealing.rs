//! Encrypts what would let a copy of the database sign in as somebody: the signing secret, TOTP
//! keys and providers' tokens. The keys are kept outside the database, and apart from the vault,
//! which may be locked when people sign in.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use data_encoding::BASE64URL_NOPAD;
use drover_proto::ids;
use serde::{Deserialize, Serialize};

use crate::secrets::random_secret;

/// The first key seals, and any of them opens. There is more than one after a restore, or when two
/// relays of a cluster have each made their own.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SealingKeys {
    keys: Vec<String>,
}

/// A sealed value opens only for the purpose that it was sealed for.
#[derive(Clone, Copy)]
pub(crate) enum SealPurpose<'a> {
    SigningSecret,
    Totp { person_id: &'a str },
    ProviderTokens,
}

impl SealPurpose<'_> {
    fn label(self) -> Aad<String> {
        Aad::from(match self {
            Self::SigningSecret => "signing secret".to_owned(),
            Self::Totp { person_id } => format!("totp {person_id}"),
            Self::ProviderTokens => "provider tokens".to_owned(),
        })
    }
}

impl SealingKeys {
    pub fn generate() -> Self {
        Self {
            keys: vec![random_secret()],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Returns these keys, followed by those that only `others` has.
    pub fn followed_by(mut self, others: &Self) -> Self {
        for key in &others.keys {
            if !self.keys.contains(key) {
                self.keys.push(key.clone());
            }
        }
        self
    }

    /// Returns the nonce, followed by the ciphertext.
    pub(crate) fn seal(&self, purpose: SealPurpose<'_>, value: &[u8]) -> Vec<u8> {
        let key = self
            .keys
            .first()
            .expect("an authority is opened with at least one key");
        let mut sealed = value.to_vec();
        let nonce = cipher(key).seal_in_place_append_tag(purpose.label(), &mut sealed);
        let nonce = nonce.expect("the value is far smaller than the cipher's limit");
        [nonce.as_ref().as_slice(), &sealed].concat()
    }

    pub(crate) fn open(&self, purpose: SealPurpose<'_>, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, ciphertext) = sealed.split_first_chunk::<NONCE_LEN>()?;
        self.keys.iter().find_map(|key| {
            let mut buffer = ciphertext.to_vec();
            let value = cipher(key)
                .open_in_place(Nonce::from(nonce), purpose.label(), &mut buffer)
                .ok()?;
            Some(value.to_vec())
        })
    }

    pub(crate) fn seal_text(&self, purpose: SealPurpose<'_>, value: &str) -> String {
        BASE64URL_NOPAD.encode(&self.seal(purpose, value.as_bytes()))
    }

    pub(crate) fn open_text(&self, purpose: SealPurpose<'_>, sealed: &str) -> Option<String> {
        let sealed = BASE64URL_NOPAD.decode(sealed.as_bytes()).ok()?;
        String::from_utf8(self.open(purpose, &sealed)?).ok()
    }
}

fn cipher(key: &str) -> RandomizedNonceKey {
    RandomizedNonceKey::new(&AES_256_GCM, &ids::sha256(key.as_bytes()))
        .expect("a SHA-256 hash fits the cipher")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_key_and_for_its_purpose() {
        let (old, new) = (SealingKeys::generate(), SealingKeys::generate());
        let ada = SealPurpose::Totp { person_id: "p_ada" };
        let sealed = old.seal(ada, b"the key");
        assert_eq!(new.open(ada, &sealed), None);
        assert_eq!(
            old.open(SealPurpose::Totp { person_id: "p_bo" }, &sealed),
            None
        );
        assert_eq!(
            new.followed_by(&old).open(ada, &sealed).unwrap(),
            b"the key"
        );
    }
}
