//! A backup is one SQLite file: the relay's database, whichever kind that is, with its other files
//! in the table `files`.

use std::{
    fs,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use drover_core::vault;
use drover_database as sql;
use drover_database::Database;
use drover_host::private_file;
use drover_proto::{
    time::{iso, unix_ms},
    v1::Problem,
};
use serde::{Deserialize, Serialize};

use super::{
    DATABASE, LOG, SHARED_INDEX, advise_on, checksum::ChecksumVerdict, disk_space, key_file,
    moving, open_sqlite,
};
use crate::{files, store::Store};

const VERSION: u64 = 1;
const LABEL: &str = "backup.json";
pub const VAULT_KEY: &str = "vault.key";
/// A backup that is ready to take the database's place.
pub const STAGED: &str = "restored.db";

#[derive(Serialize, Deserialize)]
struct Label {
    version: u64,
    taken_unix_ms: u64,
    /// The first release's backups have none.
    #[serde(default)]
    has_checksum: bool,
}

pub struct Restored {
    pub taken_unix_ms: u64,
    pub closed_jobs: usize,
    pub has_vault_key: bool,
    pub restarted: bool,
    /// The home has served, and had no SQLite database. So its fleet may be on PostgreSQL, which a
    /// restore leaves as it is.
    pub may_be_on_postgres: bool,
}

pub async fn write(
    store: &Store,
    dir: &Path,
    vault_key: Option<&Path>,
    target: &Path,
) -> anyhow::Result<()> {
    let copy = Store::new(Database::sqlite(target).await?);
    let label = Label {
        version: VERSION,
        taken_unix_ms: unix_ms(),
        has_checksum: true,
    };
    let mut rows = copy.database().begin().await?;
    store
        .database()
        .copy(&mut rows)
        .await
        .context("cannot copy the database")
        .map_err(|error| advise_on(dir, error))?;
    rows.commit().await?;
    // PostgreSQL has the memory already.
    for path in files::memory_in(dir)
        .into_keys()
        .filter(|_| !store.database().is_postgres())
    {
        copy.put_file(&path, Some(fs::read(dir.join(&path))?))
            .await?;
    }
    if let Some(path) = vault_key {
        copy.put_file(VAULT_KEY, checked_vault_key(&copy, path).await?)
            .await?;
    }
    // Without these keys a restored relay could check nobody's second factor.
    copy.put_file(
        key_file::NAME,
        Some(serde_json::to_vec(&key_file::read(dir)?)?),
    )
    .await?;
    copy.put_file(LABEL, Some(serde_json::to_vec(&label)?))
        .await?;
    seal(&copy).await
}

/// A backup whose key opens nothing must not take the place of an earlier one.
async fn checked_vault_key(store: &Store, path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    let contents = path.exists().then(|| fs::read(path)).transpose()?;
    ensure!(
        !vault::is_wrong_key_file(
            &store.vault_methods().await?,
            contents.as_deref().unwrap_or_default()
        ),
        "{} is missing or does not open the vault, so no backup was made. Put that file back, and \
         if it is kept elsewhere start the relay first; or add --without-vault-key",
        path.display()
    );
    Ok(contents)
}

/// Leaves all of it in the one file.
async fn seal(store: &Store) -> anyhow::Result<()> {
    let is_busy: i64 = sql::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)")
        .fetch_one(store.database())
        .await?;
    store.database().close().await;
    ensure!(is_busy == 0, "something else has the copy open; try again");
    Ok(())
}

pub async fn revive(draft: &Path, checksum: ChecksumVerdict) -> anyhow::Result<Restored> {
    let wrong = |why: &dyn std::fmt::Display| {
        Problem::invalid(format!(
            "that is not a whole backup from `drover backup`, so nothing was changed: {why}"
        ))
    };
    ensure!(
        checksum != ChecksumVerdict::Differs,
        wrong(&"it does not fit its checksum")
    );
    let store = Store::new(
        Database::sqlite(draft)
            .await
            .map_err(|error| wrong(error.root_cause()))?,
    );
    let verdict: String = sql::query_scalar("PRAGMA integrity_check(1)")
        .fetch_one(store.database())
        .await
        .map_err(|error| wrong(&error))?;
    ensure!(verdict == "ok", wrong(&verdict));
    let label = store
        .file(LABEL)
        .await?
        .ok_or_else(|| wrong(&"it has no label"))?;
    let Label {
        version,
        taken_unix_ms,
        has_checksum,
    } = serde_json::from_slice(&label).map_err(|error| wrong(&error))?;
    ensure!(
        version <= VERSION,
        Problem::invalid("a newer version of Drover made this backup; upgrade this one")
    );
    ensure!(
        !has_checksum || checksum == ChecksumVerdict::Holds,
        wrong(&"the checksum at its end is missing")
    );
    let closed_jobs = store
        .revive(format!("from a backup of {}", iso(taken_unix_ms)))
        .await?;
    store.put_file(LABEL, None).await?;
    store.note_restored().await?;
    // A key that opens nothing must not take the place of the home's own.
    let methods = store.vault_methods().await?;
    let vault_key = store
        .file(VAULT_KEY)
        .await?
        .filter(|key| !vault::is_wrong_key_file(&methods, key));
    let has_vault_key = vault_key.is_some();
    store.put_file(VAULT_KEY, vault_key).await?;
    seal(&store).await.map(|()| Restored {
        taken_unix_ms,
        closed_jobs,
        has_vault_key,
        restarted: false,
        may_be_on_postgres: false,
    })
}

/// What was there is set aside. After a crash, running it again completes it.
pub fn put_in_place(dir: &Path) -> io::Result<()> {
    if !dir.join(STAGED).exists() {
        return Ok(());
    }
    let aside = dir.join(format!("before-restore-{}", unix_ms()));
    for name in [
        LOG,
        SHARED_INDEX,
        DATABASE,
        disk_space::TRIMMED,
        "memory",
        "initial-password",
        moving::MOVED,
    ] {
        if dir.join(name).symlink_metadata().is_ok() {
            private_file::create_dir(&aside)
                .and_then(|()| fs::rename(dir.join(name), aside.join(name)))?;
        }
    }
    File::open(dir)?.sync_all()?;
    fs::rename(dir.join(STAGED), dir.join(DATABASE)).and_then(|()| File::open(dir)?.sync_all())
}

/// Opens the relay's SQLite database. If that is fresh from a backup, its files go to their places.
pub async fn open_restored(dir: &Path, vault_key: &Path) -> anyhow::Result<Store> {
    put_in_place(dir).context("cannot put the backup in place")?;
    let store = open_sqlite(dir).await?;
    for path in store.unpack_memory(dir).await? {
        store.put_file(&path, None).await?;
    }
    if let Some(keys) = store.file(key_file::NAME).await? {
        key_file::adopt(
            dir,
            serde_json::from_slice(&keys).context("the backup's sign-in keys are damaged")?,
        )?;
        store.put_file(key_file::NAME, None).await?;
    }
    if let Some(key) = store.file(VAULT_KEY).await? {
        if fs::read(vault_key).ok().as_ref() != Some(&key) {
            let aside = PathBuf::from(format!(
                "{}.before-restore-{}",
                vault_key.display(),
                unix_ms()
            ));
            let set_aside = if vault_key.exists() {
                fs::rename(vault_key, aside)
            } else {
                Ok(())
            };
            set_aside
                .and_then(|()| private_file::write(vault_key, &key))
                .with_context(|| format!("cannot write {}", vault_key.display()))?;
        }
        store.put_file(VAULT_KEY, None).await?;
    }
    Ok(store)
}
