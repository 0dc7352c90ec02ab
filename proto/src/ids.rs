//! Random identifiers and secrets.

use std::sync::LazyLock;

use data_encoding::{Encoding, Specification};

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
