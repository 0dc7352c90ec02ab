//! Keeps secrets out of whatever leaves the node.
//!
//! The node remembers each value that it has been given, so that a later command which prints a
//! file shows the placeholder. The list is sealed under a key beside it, which keeps it from a
//! search of the disk and from a copy of one file, but not from whoever can read the node's home.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use drover_host::private_file;
use drover_ops::mask::Masker;
use drover_proto::{ids, v1::Report};
use serde_json::Value;

const FILE: &str = "masks";
const KEY_FILE: &str = "key";
const FORMAT: &[u8] = b"drover masks 1";

#[derive(Clone, Default)]
pub(crate) struct Masks {
    /// This maps the value of each secret to its name, and is what is stored.
    names: BTreeMap<String, String>,
    pub masker: Masker,
}

/// Reads the node's own random key, which is made at first use.
pub(crate) fn node_key(dir: &Path) -> io::Result<Vec<u8>> {
    let path = dir.join("secrets").join(KEY_FILE);
    if !path.exists() {
        let _lock = lock(dir)?;
        if !path.exists() {
            private_file::write(&path, &ids::random::<32>())?;
        }
    }
    fs::read(path)
}

fn lock(dir: &Path) -> io::Result<fs::File> {
    private_file::create_dir(&dir.join("secrets"))?;
    let file = private_file::open(&dir.join("secrets/lock"))?;
    file.lock()?;
    Ok(file)
}

fn cipher(dir: &Path) -> io::Result<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, &node_key(dir)?)
        .map(LessSafeKey::new)
        .map_err(|_| damaged(dir))
}

fn damaged(dir: &Path) -> io::Error {
    let folder = dir.join("secrets");
    io::Error::other(format!(
        "its list of secrets to mask is damaged; remove {} on the node",
        folder.display()
    ))
}

fn read_names(dir: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut sealed = match fs::read(dir.join("secrets").join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        read => read?,
    };
    let (nonce, sealed) = sealed
        .split_first_chunk_mut::<NONCE_LEN>()
        .ok_or_else(|| damaged(dir))?;
    let opened = cipher(dir)?.open_in_place(
        Nonce::assume_unique_for_key(*nonce),
        Aad::from(FORMAT),
        sealed,
    );
    Ok(serde_json::from_slice(opened.map_err(|_| damaged(dir))?)?)
}

impl Masks {
    pub(crate) fn load(dir: &Path) -> io::Result<Self> {
        let names = read_names(dir)?;
        Ok(Self {
            masker: Masker::of_names(&names),
            names,
        })
    }

    /// `secrets` maps names to values.
    pub(crate) fn learn(&mut self, secrets: &BTreeMap<String, String>) {
        if !secrets.is_empty() {
            self.names.extend(
                secrets
                    .iter()
                    .map(|(name, value)| (value.clone(), name.clone())),
            );
            self.masker = Masker::of_names(&self.names);
        }
    }

    /// Call it before a value is put anywhere on the node.
    pub(crate) fn save(&self, dir: &Path) -> io::Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        // Making the key takes the lock too, so that comes first.
        let cipher = cipher(dir)?;
        let _lock = lock(dir)?;
        let mut stored = read_names(dir)?;
        if self.names.keys().all(|value| stored.contains_key(value)) {
            return Ok(());
        }
        stored.extend(self.names.clone());
        let nonce = ids::random::<NONCE_LEN>();
        let mut sealed = serde_json::to_vec(&stored)?;
        cipher
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(FORMAT),
                &mut sealed,
            )
            .map_err(|_| damaged(dir))?;
        private_file::write(
            &dir.join("secrets").join(FILE),
            &[&nonce[..], &sealed].concat(),
        )
    }

    pub(crate) fn occur_in(&self, bytes: &[u8]) -> bool {
        self.masker.occurs_in(bytes)
    }

    pub(crate) fn text(&self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(&self.masker.bytes(bytes)).into_owned()
    }

    pub(crate) fn report(&self, mut report: Report) -> Report {
        if !self.masker.is_empty()
            && let Ok(mut value) = report.value.parse::<Value>()
        {
            self.masker.strings_in(&mut value);
            report.value = value.to_string();
        }
        if let Some(error) = &mut report.error {
            error.message = self.masker.text(&error.message);
        }
        report
    }
}

/// Follows the stored list, since the node may be given another secret during work that lasts.
pub(crate) struct LatestMasks {
    dir: PathBuf,
    written: Option<(SystemTime, u64)>,
    masks: Masks,
}

impl LatestMasks {
    pub(crate) fn load(dir: &Path) -> io::Result<Self> {
        Ok(Self {
            dir: dir.to_owned(),
            written: Self::written(dir),
            masks: Masks::load(dir)?,
        })
    }

    fn written(dir: &Path) -> Option<(SystemTime, u64)> {
        let file = fs::metadata(dir.join("secrets").join(FILE)).ok()?;
        Some((file.modified().ok()?, file.len()))
    }

    pub(crate) fn get(&mut self) -> &Masker {
        if Self::written(&self.dir).is_some_and(|written| Some(written) != self.written)
            && let Ok(latest) = Self::load(&self.dir)
        {
            *self = latest;
        }
        &self.masks.masker
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_values_come_back_and_are_not_on_the_disk_as_text() {
        let dir = tempfile::tempdir().unwrap();
        for value in ["first value", "second value"] {
            let mut masks = Masks::default();
            masks.learn(&BTreeMap::from([("X".to_owned(), value.to_owned())]));
            masks.save(dir.path()).unwrap();
        }
        assert_eq!(
            Masks::load(dir.path())
                .unwrap()
                .text(b"first value, second value"),
            "{{secret:X}}, {{secret:X}}"
        );
        assert!(
            memchr::memmem::find(
                &fs::read(dir.path().join("secrets/masks")).unwrap(),
                b"value"
            )
            .is_none()
        );
    }
}
