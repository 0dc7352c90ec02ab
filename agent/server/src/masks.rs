//! Keeps secrets out of whatever leaves the node.
//!
//! The node remembers each value that it has been given, so that a later command which prints a
//! file shows the placeholder. The list is sealed under a key beside it, which keeps it from a
//! search of the disk and from a copy of one file, but not from whoever can read the node's home.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use drover_proto::{change::placeholders, ids, private_file, v1::Report};
use memchr::memmem;
use serde_json::Value;

const FILE: &str = "masks";
const KEY_FILE: &str = "key";
const MIN_LINE_BYTES: usize = 8;
const FORMAT: &[u8] = b"drover masks 1";

/// Each value, and the name of its secret.
#[derive(Clone, Default)]
pub(crate) struct Masks(BTreeMap<String, String>);

/// The node's own random key, made at first use.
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
    file.lock().map(|()| file)
}

fn cipher(dir: &Path) -> io::Result<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, &node_key(dir)?).map(LessSafeKey::new).map_err(|_| damaged(dir))
}

fn damaged(dir: &Path) -> io::Error {
    let folder = dir.join("secrets");
    io::Error::other(format!("its list of secrets to mask is damaged; remove {} on the node", folder.display()))
}

impl Masks {
    pub(crate) fn load(dir: &Path) -> io::Result<Self> {
        let mut sealed = match fs::read(dir.join("secrets").join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read?,
        };
        let (nonce, sealed) = sealed.split_first_chunk_mut::<NONCE_LEN>().ok_or_else(|| damaged(dir))?;
        let opened = cipher(dir)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(FORMAT), sealed);
        Ok(Self(serde_json::from_slice(opened.map_err(|_| damaged(dir))?)?))
    }

    /// `secrets` are by name. A value of several lines may be given other line ends, or be logged line by line.
    pub(crate) fn learn(&mut self, secrets: &BTreeMap<String, String>) {
        for (name, value) in secrets {
            let plain = value.trim().replace("\r\n", "\n");
            // The frame around a key or a certificate is no secret, and is in many other files.
            let lines =
                plain.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES && !line.starts_with("-----"));
            let forms =
                [value.clone(), plain.clone(), plain.replace('\n', "\r\n")].into_iter().chain(lines.map(str::to_owned));
            self.0.extend(forms.filter(|form| !form.is_empty()).map(|form| (form, name.clone())));
        }
    }

    /// Call it before a value is put anywhere on the node.
    pub(crate) fn save(&self, dir: &Path) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (cipher, _lock) = (cipher(dir)?, lock(dir)?);
        let mut stored = Self::load(dir)?.0;
        if self.0.keys().all(|value| stored.contains_key(value)) {
            return Ok(());
        }
        stored.extend(self.0.clone());
        let (nonce, mut sealed) = (ids::random::<NONCE_LEN>(), serde_json::to_vec(&stored)?);
        cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(FORMAT), &mut sealed)
            .map_err(|_| damaged(dir))?;
        private_file::write(&dir.join("secrets").join(FILE), &[&nonce[..], &sealed].concat())
    }

    pub(crate) fn occur_in(&self, bytes: &[u8]) -> bool {
        self.0.keys().any(|value| memmem::find(bytes, value.as_bytes()).is_some())
    }

    pub(crate) fn text(&self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(&Masker { held: bytes.to_vec(), has_masked: false }.finish(self)).into_owned()
    }

    pub(crate) fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.occur_in(text.as_bytes()) => *text = self.text(text.as_bytes()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.value(field)),
            _ => {}
        }
    }

    pub(crate) fn report(&self, mut report: Report) -> Report {
        if let Some(mut value) = (!self.0.is_empty()).then(|| report.value.parse::<Value>().ok()).flatten() {
            self.value(&mut value);
            report.value = value.to_string();
        }
        report.error.iter_mut().for_each(|error| error.message = self.text(error.message.as_bytes()));
        report
    }
}

/// For work that lasts, during which the node may be given another secret.
pub(crate) struct LatestMasks {
    dir: PathBuf,
    written: Option<(SystemTime, u64)>,
    masks: Masks,
}

impl LatestMasks {
    pub(crate) fn load(dir: &Path) -> io::Result<Self> {
        Ok(Self { dir: dir.to_owned(), written: Self::written(dir), masks: Masks::load(dir)? })
    }

    fn written(dir: &Path) -> Option<(SystemTime, u64)> {
        let file = fs::metadata(dir.join("secrets").join(FILE)).ok()?;
        Some((file.modified().ok()?, file.len()))
    }

    pub(crate) fn get(&mut self) -> &Masks {
        if Self::written(&self.dir).is_some_and(|written| Some(written) != self.written)
            && let Ok(latest) = Self::load(&self.dir)
        {
            *self = latest;
        }
        &self.masks
    }
}

/// Masks a stream, holding back an end that may yet turn out to be a secret's start.
#[derive(Default)]
pub(crate) struct Masker {
    held: Vec<u8>,
    has_masked: bool,
}

impl Masker {
    pub(crate) fn has_masked(&self) -> bool {
        self.has_masked
    }

    pub(crate) fn push<'a>(&mut self, masks: &Masks, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if masks.0.is_empty() {
            return bytes.into();
        }
        self.held.extend(bytes);
        self.release(masks, false).into()
    }

    pub(crate) fn finish(&mut self, masks: &Masks) -> Vec<u8> {
        self.release(masks, true)
    }

    fn release(&mut self, masks: &Masks, at_end: bool) -> Vec<u8> {
        let (held, mut found) = (&self.held, Vec::new());
        let mut end = held.len();
        for (value, name) in &masks.0 {
            let value = value.as_bytes();
            found.extend(memmem::find_iter(held, value).map(|start| (start, start + value.len(), name)));
            let mut starts = held.len().saturating_sub(value.len() - 1)..held.len();
            end = end.min(starts.find(|start| !at_end && value.starts_with(&held[*start..])).unwrap_or(end));
        }
        found.sort_by_key(|(start, stop, _)| (*start, std::cmp::Reverse(*stop)));
        // What reaches into the part that is held back waits with it.
        end = found.iter().rev().fold(end, |end, (start, stop, _)| if *stop > end { end.min(*start) } else { end });
        let (mut masked, mut from) = (Vec::with_capacity(end), 0);
        for (start, stop, name) in found {
            if start < end && stop > from {
                masked.extend(&held[from..start.max(from)]);
                masked.extend(placeholders::of_secret(name).bytes());
                (from, self.has_masked) = (stop, true);
            }
        }
        masked.extend(&held[from..end.max(from)]);
        self.held.drain(..end.max(from));
        masked
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn masks(values: &[String]) -> Masks {
        Masks(values.iter().map(|value| (value.clone(), "X".to_owned())).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_value_gets_through_however_the_stream_is_cut(values in prop::collection::vec("[ab]{3,5}", 1..4), text in "[abz]{0,40}", size in 1..8usize) {
            let mut masker = Masker::default();
            let mut shown: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| masker.push(&masks(&values), chunk).into_owned()).collect();
            shown.extend(masker.finish(&masks(&values)));
            prop_assert!(!masks(&values).occur_in(&shown));
            prop_assert_eq!(shown.iter().filter(|byte| **byte == b'z').count(), text.matches('z').count());
            prop_assert_eq!(shown == text.as_bytes(), !masks(&values).occur_in(text.as_bytes()));
        }
    }

    #[test]
    fn saved_values_come_back_and_are_not_on_the_disk_as_text() {
        let dir = tempfile::tempdir().unwrap();
        for value in ["first value", "second value"] {
            masks(&[value.to_owned()]).save(dir.path()).unwrap();
        }
        assert_eq!(Masks::load(dir.path()).unwrap().text(b"first value, second value"), "{{secret:X}}, {{secret:X}}");
        assert!(memmem::find(&fs::read(dir.path().join("secrets/masks")).unwrap(), b"value").is_none());
    }
}
