//! Keeps a SQLite database within its disk, and frees one that has filled it.
//!
//! SQLite needs room even to delete, because every change goes to its log first. So the relay holds
//! a reserve that it can give up. A home that has none is trimmed in a copy on another disk.

use std::{fs, fs::File, io, os::unix::fs::symlink, path::Path};

use anyhow::{Context, ensure};
use drover_database::Database;
use drover_host::private_file;
use nix::{
    fcntl::{FallocateFlags, fallocate},
    sys::{
        statfs::{TMPFS_MAGIC, statfs},
        statvfs::statvfs,
    },
};

use super::{DATABASE, LOG, SHARED_INDEX, StoreSettings};
use crate::store::Store;

const RESERVE: &str = "reserve";
/// This is more than SQLite's log holds when it is due to be moved into the file.
const RESERVE_BYTES: u64 = 6 << 20;
/// With less free space than this, the disk counts as full.
const FULL_BYTES: u64 = 1 << 20;
/// A link to a trimmed copy, for as long as that copy is the only whole database.
pub(super) const TRIMMED: &str = "relay.db.trimmed";
/// Unlike `/tmp`, it outlasts a boot.
const SCRATCH_FOLDER: &str = "/var/tmp";

/// How many bytes of history to keep. However high the setting, history alone must not fill the
/// disk.
pub fn history_cap(dir: &Path, settings: &StoreSettings) -> u64 {
    let asked = u64::from(settings.keep_history_mib) << 20;
    match statvfs(dir) {
        Ok(disk) if disk.blocks() > 0 && settings.postgres.is_none() => {
            asked.min(disk.blocks() * disk.fragment_size() / 3 * 2)
        }
        _ => asked,
    }
}

/// Returns `None` on a file system that does not say.
fn free_bytes(dir: &Path) -> Option<u64> {
    let disk = statvfs(dir).ok().filter(|disk| disk.blocks() > 0)?;
    Some(disk.blocks_available() * disk.fragment_size())
}

pub fn is_full(dir: &Path) -> bool {
    free_bytes(dir).is_some_and(|free| free < FULL_BYTES)
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

/// Returns false if there was no reserve to give up.
pub fn release_reserve(dir: &Path) -> bool {
    fs::remove_file(dir.join(RESERVE)).is_ok()
}

/// Takes the reserve, unless the disk needs that room itself.
pub fn keep_reserve(dir: &Path) {
    let path = dir.join(RESERVE);
    if length(&path) > 0 || free_bytes(dir).is_none_or(|free| free < 3 * RESERVE_BYTES) {
        return;
    }
    let taken = private_file::open(&path).and_then(|file| {
        Ok(fallocate(
            &file,
            FallocateFlags::empty(),
            0,
            RESERVE_BYTES.cast_signed(),
        )?)
    });
    if let Err(error) = taken {
        tracing::debug!("cannot reserve room in {}: {error}", dir.display());
    }
}

/// One large commit leaves SQLite's log that large.
pub async fn limit_log(dir: &Path, store: &Store) -> anyhow::Result<()> {
    if length(&dir.join(LOG)) > RESERVE_BYTES {
        store.empty_log().await?;
    }
    Ok(())
}

/// Brings history within its cap before the relay serves. If the database cannot be opened at all,
/// opening it says why.
pub(super) async fn make_room(dir: &Path, max_bytes: u64) {
    if is_full(dir) {
        release_reserve(dir);
    }
    let mut trimmed = trim(dir, max_bytes).await;
    if trimmed.as_ref().is_err_and(|error| lacks_room(dir, error)) && release_reserve(dir) {
        trimmed = trim(dir, max_bytes).await;
    }
    match trimmed {
        Ok(()) => {}
        Err(error) if lacks_room(dir, &error) => match trim_elsewhere(dir, max_bytes).await {
            Ok(()) => tracing::warn!(
                "the disk was full, so the database was trimmed in a copy, which has replaced it"
            ),
            Err(error) => tracing::warn!(
                "cannot make room in {} ({error:#}); free 10 MiB on its disk, or lower \
                 --keep-history-mib",
                dir.display()
            ),
        },
        Err(error) => tracing::debug!("cannot trim the database: {error:#}"),
    }
}

fn lacks_room(dir: &Path, error: &anyhow::Error) -> bool {
    is_full(dir) || format!("{error:#}").contains("disk is full")
}

async fn trim(dir: &Path, max_bytes: u64) -> anyhow::Result<()> {
    let path = dir.join(DATABASE);
    let is_over = length(&path) + length(&dir.join(LOG)) > max_bytes;
    let store = Store::new(Database::sqlite(&path).await?);
    let trimming = async {
        if is_over {
            store.prune_jobs(0, max_bytes, Default::default).await?;
        }
        store.make_shrinkable().await?;
        store.shrink().await?;
        store.empty_log().await
    };
    let trimmed = trimming.await;
    store.database().close().await;
    Ok(trimmed?)
}

/// The home's own files are left alone until a whole and smaller database lies, synced, on the
/// other disk.
async fn trim_elsewhere(dir: &Path, max_bytes: u64) -> anyhow::Result<()> {
    ensure!(
        outlasts_a_crash(SCRATCH_FOLDER)?,
        "{SCRATCH_FOLDER} would not keep a copy through a crash"
    );
    let scratch = tempfile::Builder::new()
        .prefix("drover-")
        .tempdir_in(SCRATCH_FOLDER)?;
    let folder = scratch.path().join("relay");
    private_file::create_dir(&folder)?;
    for name in [DATABASE, LOG]
        .into_iter()
        .filter(|name| dir.join(name).exists())
    {
        fs::copy(dir.join(name), folder.join(name))
            .with_context(|| format!("cannot copy it to {SCRATCH_FOLDER}"))?;
    }
    trim(&folder, max_bytes).await?;
    let copy = folder.join(DATABASE);
    ensure!(length(&folder.join(LOG)) == 0, "the copy is still in use");
    let room = length(&dir.join(DATABASE)) + length(&dir.join(LOG)) + free_bytes(dir).unwrap_or(0);
    ensure!(
        length(&copy) + FULL_BYTES <= room,
        "history is within its cap"
    );
    for path in [
        copy.as_path(),
        &folder,
        scratch.path(),
        Path::new(SCRATCH_FOLDER),
    ] {
        File::open(path)?.sync_all()?;
    }
    symlink(&copy, dir.join(TRIMMED))?;
    // From here on it may be the only database, so no error may remove it.
    let scratch = scratch.keep();
    File::open(dir)?.sync_all()?;
    adopt_trimmed(dir)?;
    Ok(fs::remove_dir_all(scratch)?)
}

fn outlasts_a_crash(folder: &str) -> anyhow::Result<bool> {
    // systemd deletes a service's private temporary folders when the service ends.
    let mounts = fs::read_to_string("/proc/self/mountinfo")?;
    let is_private = mounts
        .lines()
        .any(|it| it.contains("systemd-private") && it.contains(&format!(" {folder} ")));
    Ok(!is_private && statfs(folder)?.filesystem_type() != TMPFS_MAGIC)
}

/// Puts a trimmed copy in the database's place, if there is one. After a crash, running it again
/// completes it.
pub(super) fn adopt_trimmed(dir: &Path) -> anyhow::Result<()> {
    let link = dir.join(TRIMMED);
    let Ok(copy) = fs::read_link(&link) else {
        return Ok(());
    };
    let adopt = || {
        let mut source = File::open(&copy)?;
        for name in [LOG, SHARED_INDEX, DATABASE] {
            match fs::remove_file(dir.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        let mut target = private_file::open(&dir.join(DATABASE))?;
        io::copy(&mut source, &mut target)?;
        target.sync_all()?;
        File::open(dir)?.sync_all()?;
        fs::remove_file(&link)?;
        File::open(dir)?.sync_all()?;
        fs::remove_file(&copy)
    };
    adopt().with_context(|| {
        format!(
            "cannot bring the database back from {}; free some room, or use `drover restore`",
            copy.display()
        )
    })
}
