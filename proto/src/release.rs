//! Signed programs, and the keys that sign them.
//!
//! Whoever has pinned one key follows it to its successors, each of which the one before has
//! endorsed.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read},
};

use aws_lc_rs::{
    digest,
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};
use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
use serde::{Deserialize, Serialize};

use crate::{
    ErrorCode, ids,
    v1::{Problem, ReleaseKey},
};

pub const FORMAT: u64 = 1;
/// The file that lies beside the programs, in a folder or at an address.
pub const INDEX: &str = "release.json";
pub const AGENT: &str = "drover-agent";
pub const CLI: &str = "drover";
const MAX_PROGRAM_BYTES: u64 = 1 << 30;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub version: u64,
    /// Each is found by its file name, such as `drover-agent-x86_64`.
    pub programs: BTreeMap<String, Program>,
    /// The oldest comes first. The last has signed the programs.
    pub keys: Vec<ReleaseKey>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub sha256: String,
    pub bytes: u64,
    pub signature: String,
}

/// A private key, and the public ones that lead to it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Signer {
    seed: [u8; 32],
    pub keys: Vec<ReleaseKey>,
}

/// The name of `program`'s file for this machine.
pub fn file_name(program: &str) -> String {
    format!("{program}-{}", std::env::consts::ARCH)
}

impl Release {
    pub fn parse(json: &[u8]) -> Result<Self, Problem> {
        let release: Self = serde_json::from_slice(json).map_err(|error| {
            Problem::invalid(format!(
                "{INDEX} is damaged ({error}); sign the release again"
            ))
        })?;
        if release.version > FORMAT {
            return Err(Problem::invalid(format!(
                "a newer Drover wrote {INDEX}; install that one by hand"
            )));
        }
        Ok(release)
    }

    /// The program for this machine, if `pinned` or a successor has signed it.
    pub fn verified(&self, program: &str, pinned: &str) -> Result<&Program, Problem> {
        let name = file_name(program);
        let found = self.programs.get(&name);
        let Some(found) = found.filter(|found| found.bytes <= MAX_PROGRAM_BYTES) else {
            return Err(Problem::new(
                ErrorCode::Unsupported,
                format!("the release has no {name}; add it to its folder"),
            ));
        };
        if is_signed(
            &successor(pinned, &self.keys),
            &found.statement(&name),
            &found.signature,
        ) {
            return Ok(found);
        }
        let why = format!(
            "{name} is not signed by the pinned release key ({pinned:.16}…); sign it with that key"
        );
        Err(Problem::new(ErrorCode::BadSignature, why))
    }
}

impl Program {
    /// Describes a program, and leaves it unsigned.
    pub fn of(contents: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(1 << 16, contents);
        let mut hash = digest::Context::new(&digest::SHA256);
        let mut bytes = 0;
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hash.update(chunk);
            let length = chunk.len();
            bytes += length as u64;
            reader.consume(length);
        }
        Ok(Self {
            sha256: HEXLOWER.encode(hash.finish().as_ref()),
            bytes,
            signature: String::new(),
        })
    }

    pub fn check(&self, contents: &[u8]) -> Result<(), Problem> {
        if HEXLOWER.encode(&ids::sha256(contents)) != self.sha256 {
            return Err(Problem::new(
                ErrorCode::BadSignature,
                "the download is not the program that was signed, so it was not run; try again",
            ));
        }
        Ok(())
    }

    fn statement(&self, name: &str) -> String {
        format!("drover-program-1\n{name}\n{}\n{}", self.sha256, self.bytes)
    }
}

impl Signer {
    /// Makes a new key, which `earlier` endorses.
    pub fn generate(earlier: Option<&Self>) -> Self {
        let mut signer = Self {
            seed: ids::random(),
            keys: earlier
                .map(|earlier| earlier.keys.clone())
                .unwrap_or_default(),
        };
        let key = signer.public_key();
        let endorsement = earlier
            .map(|earlier| earlier.sign(&succession(&key)))
            .unwrap_or_default();
        signer.keys.push(ReleaseKey { key, endorsement });
        signer
    }

    pub fn public_key(&self) -> String {
        HEXLOWER.encode(self.pair().public_key().as_ref())
    }

    pub fn release(&self, mut programs: BTreeMap<String, Program>) -> Release {
        for (name, program) in &mut programs {
            program.signature = self.sign(&program.statement(name));
        }
        Release {
            version: FORMAT,
            programs,
            keys: self.keys.clone(),
        }
    }

    fn pair(&self) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&self.seed).expect("any 32 bytes are a seed")
    }

    fn sign(&self, statement: &str) -> String {
        HEXLOWER.encode(self.pair().sign(statement.as_bytes()).as_ref())
    }
}

/// The newest of `keys` to which endorsements lead from `pinned`; or that one itself.
pub fn successor(pinned: &str, keys: &[ReleaseKey]) -> String {
    let mut known = pinned;
    for next in keys {
        if is_signed(known, &succession(&next.key), &next.endorsement) {
            known = &next.key;
        }
    }
    known.to_owned()
}

pub fn parse_key(text: &str) -> Result<String, &'static str> {
    let key = HEXLOWER_PERMISSIVE
        .decode(text.trim().as_bytes())
        .ok()
        .filter(|key| key.len() == 32);
    key.map(|key| HEXLOWER.encode(&key))
        .ok_or("a release key is 64 hex digits, as `drover sign-release` prints it")
}

fn succession(key: &str) -> String {
    format!("drover-release-key-1\n{key}")
}

fn is_signed(key: &str, statement: &str, signature: &str) -> bool {
    let [Ok(key), Ok(signature)] = [key, signature].map(|hex| HEXLOWER.decode(hex.as_bytes()))
    else {
        return false;
    };
    UnparsedPublicKey::new(&ED25519, key)
        .verify(statement.as_bytes(), &signature)
        .is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pinned_key_and_those_it_endorsed_can_sign() {
        let first = Signer::generate(None);
        let third = Signer::generate(Some(&Signer::generate(Some(&first))));
        let programs = BTreeMap::from([(
            file_name(AGENT),
            Program {
                sha256: "00".into(),
                ..Program::default()
            },
        )]);
        let accepts = |release: &Release, pinned: &Signer| {
            release.verified(AGENT, &pinned.public_key()).is_ok()
        };
        let (old, new) = (
            first.release(programs.clone()),
            third.release(programs.clone()),
        );
        assert_eq!(
            [
                accepts(&old, &first),
                accepts(&new, &first),
                accepts(&new, &third),
                accepts(&old, &third)
            ],
            [true, true, true, false]
        );

        let mut outsider = Signer::generate(None).release(programs);
        outsider.keys.splice(..0, first.keys.clone());
        assert!(!accepts(&outsider, &first));
        let mut altered = old.clone();
        altered
            .programs
            .values_mut()
            .for_each(|program| program.sha256 = "01".into());
        assert!(!accepts(&altered, &first));
        let renamed = Release {
            programs: [(file_name(CLI), old.programs[&file_name(AGENT)].clone())].into(),
            ..old
        };
        assert!(renamed.verified(CLI, &first.public_key()).is_err());
    }
}
