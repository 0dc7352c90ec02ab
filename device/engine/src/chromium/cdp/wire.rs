//! The protocol's framing: JSON messages, each ended by a NUL byte.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::error::Error;
use crate::{limits::MAX_MESSAGE_BYTES, text::excerpt};

const END: u8 = 0;
const READ_BYTES: usize = 64 * 1024;

pub enum Incoming {
    Reply(u64, Result<Value, Error>),
    Event(Event),
}

pub struct Event {
    /// An event of the browser itself has no session.
    pub session: Option<String>,
    pub method: String,
    params: Value,
}

impl Event {
    pub fn raw(&self) -> &Value {
        &self.params
    }

    /// Returns a text among the parameters, as [`text_at`] does.
    pub fn text(&self, path: &str) -> &str {
        text_at(&self.params, path)
    }

    #[cfg(test)]
    pub fn for_test(method: &str, params: Value) -> Self {
        Self {
            session: None,
            method: method.to_owned(),
            params,
        }
    }

    pub fn params<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        T::deserialize(&self.params)
    }
}

/// Returns the text at a path such as `/frame/url`. DevTools leaves out most that would be empty.
pub fn text_at<'a>(value: &'a Value, path: &str) -> &'a str {
    let found = path
        .split('/')
        .skip(1)
        .fold(value, |value, key| &value[key]);
    found.as_str().unwrap_or_default()
}

/// Returns a text that may be a page's own, and so of any length.
pub fn excerpt_of(value: &Value) -> String {
    excerpt(value.as_str().unwrap_or_default())
}

pub fn encode(message: &Value) -> Vec<u8> {
    let mut bytes = message.to_string().into_bytes();
    bytes.push(END);
    bytes
}

pub struct Reader<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(pipe: R) -> Self {
        Self(BufReader::with_capacity(READ_BYTES, pipe))
    }

    /// A reply that cannot be taken fails only its own call; such an event is dropped.
    pub async fn next(&mut self) -> Option<Incoming> {
        loop {
            let mut bytes = self.read(MAX_MESSAGE_BYTES).await?;
            let error = if bytes.pop() == Some(END) {
                match decode(&mut bytes) {
                    Ok(incoming) => return Some(incoming),
                    Err(error) => Error::Unreadable(error.to_string()),
                }
            } else {
                while self.read(READ_BYTES).await?.last() != Some(&END) {}
                Error::TooLarge
            };
            match reply_id(&bytes) {
                Some(id) => return Some(Incoming::Reply(id, Err(error))),
                None => tracing::debug!(%error, "dropped an event"),
            }
        }
    }

    async fn read(&mut self, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let count = (&mut self.0)
            .take(limit as u64)
            .read_until(END, &mut bytes)
            .await
            .ok()?;
        (count > 0).then_some(bytes)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: Option<u64>,
    #[serde(default)]
    result: Value,
    error: Option<Rejection>,
    session_id: Option<String>,
    #[serde(default)]
    method: String,
    #[serde(default)]
    params: Value,
}

#[derive(Deserialize)]
struct Rejection {
    message: String,
}

fn decode(bytes: &mut [u8]) -> serde_json::Result<Incoming> {
    let message: Message = serde_json::from_slice(bytes).or_else(|_| {
        mend_surrogates(bytes);
        serde_json::from_str(&String::from_utf8_lossy(bytes))
    })?;
    Ok(match (message.id, message.error) {
        (Some(id), None) => Incoming::Reply(id, Ok(message.result)),
        (Some(id), Some(error)) => Incoming::Reply(id, Err(Error::Rejected(error.message))),
        (None, _) => Incoming::Event(Event {
            session: message.session_id,
            method: message.method,
            params: message.params,
        }),
    })
}

/// Chromium writes a reply's id first.
fn reply_id(bytes: &[u8]) -> Option<u64> {
    let digits = bytes
        .strip_prefix(br#"{"id":"#)?
        .split(|byte| !byte.is_ascii_digit())
        .next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// A JavaScript string may hold half of a surrogate pair, which a Rust string cannot.
fn mend_surrogates(json: &mut [u8]) {
    const ESCAPE: usize = br"\ufffd".len();
    let unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while at < json.len() {
        at += match unit(json, at) {
            Some(0xd800..=0xdbff) if matches!(unit(json, at + ESCAPE), Some(0xdc00..=0xdfff)) => {
                2 * ESCAPE
            }
            Some(0xd800..=0xdfff) => {
                json[at..at + ESCAPE].copy_from_slice(br"\ufffd");
                ESCAPE
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn half_a_surrogate_pair_is_replaced_and_nothing_else() {
        let bytes = [
            br#"{"id":1,"result":"\ud83d \ud83d\ude00 \\ud83d \ude00"}"#.as_slice(),
            &[END],
        ]
        .concat();
        let Some(Incoming::Reply(1, Ok(text))) = Reader::new(bytes.as_slice()).next().await else {
            panic!()
        };
        assert_eq!(text, "\u{fffd} 😀 \\ud83d \u{fffd}");
    }

    #[tokio::test]
    async fn an_oversized_reply_fails_only_its_own_call() {
        let filler = vec![b'a'; MAX_MESSAGE_BYTES];
        let bytes = [
            br#"{"id":7,"result":""#.as_slice(),
            &filler,
            b"\"}\0{\"id\":8,\"result\":{}}\0",
        ]
        .concat();
        let mut reader = Reader::new(bytes.as_slice());
        assert!(matches!(
            reader.next().await,
            Some(Incoming::Reply(7, Err(Error::TooLarge)))
        ));
        assert!(matches!(
            reader.next().await,
            Some(Incoming::Reply(8, Ok(_)))
        ));
        assert!(reader.next().await.is_none());
    }
}
