//! Join tokens and operators' tokens as text.

use std::{fmt, str::FromStr};

use data_encoding::BASE64URL_NOPAD;
use prost::Message;

use crate::v1::{JoinToken, Problem};

/// Each names its format and version.
const PREFIX: &str = "drover1_";
const API_PREFIX: &str = "drover_token1_";
/// A checksum tells a token that was cut short or mistyped from one that the relay refuses.
const CHECKSUM_BYTES: usize = 3;
/// No token is longer, even one that names every relay of a large cluster.
const MAX_SOUGHT_BYTES: usize = 16 << 10;

/// What `DROVER_TOKEN` holds. Like a join token, it also says where the relay is and how to know
/// it.
pub struct ApiToken(pub JoinToken);

impl fmt::Display for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", encode(self))
    }
}

impl fmt::Display for ApiToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{API_PREFIX}{}", encode(&self.0))
    }
}

impl FromStr for JoinToken {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        read(text, PREFIX, "join token", "drover invite")
    }
}

impl FromStr for ApiToken {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        read(text, API_PREFIX, "token", "drover token create").map(Self)
    }
}

/// Whether a whole join token or operator's token is anywhere in `bytes`.
pub fn holds_token(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let starts_with_token = |rest: &str| {
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let length = rest
            .bytes()
            .take(MAX_SOUGHT_BYTES)
            .take_while(is_base64)
            .count();
        length > 0 && decode(&rest[..length]).is_some()
    };
    [PREFIX, API_PREFIX]
        .into_iter()
        .any(|prefix| text.split(prefix).skip(1).any(starts_with_token))
}

/// Ignores the white space, and the byte order mark, that come with pasting or with a file.
fn read(text: &str, prefix: &str, noun: &str, maker: &str) -> Result<JoinToken, Problem> {
    let text: String = text
        .trim_start_matches('\u{feff}')
        .split_whitespace()
        .collect();
    let Some(encoded) = text.strip_prefix(prefix) else {
        return Err(Problem::invalid(format!(
            "a {noun} starts with `{prefix}`; get one with `{maker}`"
        )));
    };
    decode(encoded)
        .ok_or_else(|| Problem::invalid(format!("the {noun} is damaged; copy all of it again")))
}

fn encode(token: &JoinToken) -> String {
    let mut bytes = token.encode_to_vec();
    bytes.extend(&crate::ids::sha256(&bytes)[..CHECKSUM_BYTES]);
    BASE64URL_NOPAD.encode(&bytes)
}

fn decode(encoded: &str) -> Option<JoinToken> {
    let bytes = BASE64URL_NOPAD.decode(encoded.as_bytes()).ok()?;
    let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    if !crate::ids::sha256(body).starts_with(checksum) {
        return None;
    }
    JoinToken::decode(body).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> JoinToken {
        JoinToken {
            relay_url: "https://relay:8443".into(),
            pins: vec![vec![7; 4].into()],
            secret: vec![9; 4].into(),
            relay_id: "r_1".into(),
            others: Vec::new(),
        }
    }

    #[test]
    fn the_first_format_is_pinned() {
        assert_eq!(
            token().to_string(),
            "drover1_ChJodHRwczovL3JlbGF5Ojg0NDMSBAcHBwcaBAkJCQkiA3JfMZ7IqQ"
        );
    }

    #[test]
    fn pasting_does_no_harm_and_any_cut_is_noticed() {
        let text = token().to_string();
        let wrapped = format!("\u{feff} {}\r\n{}\r\n", &text[..20], &text[20..]);
        assert_eq!(wrapped.parse(), Ok(token()));
        for length in 0..text.len() {
            assert!(text[..length].parse::<JoinToken>().is_err());
        }
    }
}
