//! A few bytes that say how far a store had got, kept where a snapshot of that store does not
//! reach.
//!
//! A journal or a database that was put back to an earlier state looks sound by itself. A witness
//! in memory outlives the process that wrote it, so the next process can compare the two. It does
//! not outlive the machine's next boot, and a missing witness proves nothing either way.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use data_encoding::HEXLOWER;
use drover_proto::ids;

use crate::private_file;

const SHARED_MEMORY: &str = "/dev/shm";
const CHECKSUM_BYTES: usize = 8;
const MAX_BYTES: usize = 256;

pub struct Witness(File);

impl Witness {
    /// The witness for the store in `dir`. `name` tells it from other stores that have been there.
    pub fn in_memory(dir: &Path, name: &str) -> io::Result<Self> {
        let dir = dir.canonicalize()?;
        let digest =
            ids::sha256(&[dir.as_os_str().as_encoded_bytes(), b"\0", name.as_bytes()].concat());
        Self::at(&own_folder()?.join(HEXLOWER.encode(&digest[..16])))
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self(private_file::open(path)?))
    }

    /// `None` if nothing has been written, or if it is no longer whole.
    pub fn read(&self) -> Option<Vec<u8>> {
        let mut buffer = [0; MAX_BYTES];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        let (checksum, value) = buffer[..length].split_at_checked(CHECKSUM_BYTES)?;
        ids::sha256(value)
            .starts_with(checksum)
            .then(|| value.to_vec())
    }

    /// Every value of one witness must have the same length. It is not synced.
    pub fn write(&self, value: &[u8]) -> io::Result<()> {
        let bytes = [&ids::sha256(value)[..CHECKSUM_BYTES], value].concat();
        // An old value would vouch for an old state, so if the new one does not fit there must be
        // none.
        self.0
            .write_all_at(&bytes, 0)
            .or_else(|_| self.0.set_len(0))
    }
}

/// A folder in memory that only this user can write to.
fn own_folder() -> io::Result<PathBuf> {
    // systemd empties a service's part of the shared memory when it stops, but can keep its runtime
    // directory.
    let parent = std::env::var_os("RUNTIME_DIRECTORY")
        .map_or_else(|| PathBuf::from(SHARED_MEMORY), PathBuf::from);
    let user = tempfile::tempfile_in(&parent)?.metadata()?.uid();
    let folder = parent.join(format!("drover-{user}"));
    private_file::create_dir(&folder)?;
    let found = fs::symlink_metadata(&folder)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!(
            "{} is not this user's alone",
            folder.display()
        )));
    }
    Ok(folder)
}
