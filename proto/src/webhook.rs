//! Symmetric signatures as version 1.0.0 of the Standard Webhooks specification has them.

use std::ops::RangeInclusive;

use aws_lc_rs::hmac;
use data_encoding::BASE64;

use crate::{ids, v1::Problem};

const SECRET_PREFIX: &str = "whsec_";
const SECRET_BYTES: RangeInclusive<usize> = 24..=64;

pub fn new_secret() -> String {
    format!("{SECRET_PREFIX}{}", BASE64.encode(&ids::random::<32>()))
}

pub struct SigningKey(hmac::Key);

impl SigningKey {
    pub fn from_secret(secret: &str) -> Result<Self, Problem> {
        let bytes = secret
            .strip_prefix(SECRET_PREFIX)
            .and_then(|text| BASE64.decode(text.as_bytes()).ok());
        match bytes {
            Some(bytes) if SECRET_BYTES.contains(&bytes.len()) => {
                Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
            }
            _ => Err(Problem::invalid(
                "a webhook's secret is `whsec_` and then 24 to 64 random bytes in base64",
            )),
        }
    }

    /// The value of the `webhook-signature` header.
    pub fn sign(&self, id: &str, unix_seconds: u64, body: &str) -> String {
        let tag = hmac::sign(&self.0, format!("{id}.{unix_seconds}.{body}").as_bytes());
        format!("v1,{}", BASE64.encode(tag.as_ref()))
    }
}
