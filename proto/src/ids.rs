//! Random identifiers and secrets.

use std::{
    borrow::Borrow,
    fmt,
    ops::Deref,
    sync::{Arc, LazyLock},
};

use data_encoding::{Encoding, Specification};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Crockford's base 32, which leaves out the letters that are misread.
const ALPHABET: &str = "0123456789abcdefghjkmnpqrstvwxyz";
const RANDOM_CHARS: usize = 12;

static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let specification = Specification {
        symbols: ALPHABET.to_owned(),
        ..Specification::new()
    };
    specification
        .encoding()
        .expect("the alphabet has 32 symbols")
});

/// The kinds of thing that have an id. An id is a letter, `_` and 60 random bits.
#[derive(Clone, Copy)]
pub enum Id {
    Node,
    Job,
    Relay,
    Person,
    SignIn,
    Token,
    Invite,
    Conversation,
}

impl Id {
    fn prefix(self) -> &'static str {
        match self {
            Self::Node => "n_",
            Self::Job => "j_",
            Self::Relay => "r_",
            Self::Person => "p_",
            Self::SignIn => "s_",
            Self::Token => "t_",
            Self::Invite => "i_",
            Self::Conversation => "c_",
        }
    }

    pub fn generate(self) -> String {
        self.of_hash(&random())
    }

    /// For a thing that is found by the hash of its secret.
    pub fn of_hash(self, hash: &[u8; 32]) -> String {
        [self.prefix(), &BASE32.encode(hash)[..RANDOM_CHARS]].concat()
    }

    pub fn fits(self, text: &str) -> bool {
        text.strip_prefix(self.prefix()).is_some_and(|rest| {
            rest.len() == RANDOM_CHARS && rest.chars().all(|c| ALPHABET.contains(c))
        })
    }
}

/// Declares the id of one kind of thing. The type keeps one kind from being taken for another, and
/// does not promise that the text is well formed: [`Id::fits`] checks that.
macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident, $kind:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn generate() -> Self {
                $kind.generate().into()
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        /// A map that is keyed by ids can be asked about text from the wire without a copy.
        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.as_str().fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.as_str(), f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer).map(Self::from)
            }
        }
    };
}

id_type! {
    /// The id of a job. Clones share its text.
    JobId, Id::Job
}

id_type! {
    /// The id of a node. Clones share its text.
    NodeId, Id::Node
}

/// Bytes from the system's secure generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system provides random bytes");
    bytes
}

/// 160 random bits as text.
pub fn secret() -> String {
    BASE32.encode(&random::<20>())
}

/// A random UUID, for Kelpie's protocols.
pub fn uuid() -> String {
    uuid::Builder::from_random_bytes(random())
        .into_uuid()
        .to_string()
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    digest.as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_typed_id_is_stored_and_looked_up_as_its_plain_text() {
        let node = NodeId::generate();
        assert!(Id::Node.fits(&node));

        let json = serde_json::to_string(&node).unwrap();
        assert_eq!(json, format!("\"{node}\""));
        assert_eq!(serde_json::from_str::<NodeId>(&json).unwrap(), node);

        let names = HashMap::from([(node.clone(), "web-1")]);
        assert_eq!(names.get(node.as_str()), Some(&"web-1"));
    }
}
