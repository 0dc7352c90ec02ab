//! `drover backup` and `drover restore`, whether or not the relay is running.

use std::{fs, fs::File, io, io::Read, path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use drover_host::private_file;
use drover_proto::v1::Problem;
use drover_store::folder::{
    DATABASE, backup,
    backup::{Restored, STAGED, VAULT_KEY, put_in_place, revive},
    checksum, has_served, open_sqlite,
};
use drover_transport::owner::TIMEOUT;
use tokio::time::{Instant, sleep};

use super::{Live, OwnerRequest, POLL, STOP_WAIT, ask, check_owner, existing, is_running};

const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// Returns the backup, in a file that has no name. Of a relay that is stopped, only SQLite and the
/// usual key file are known.
pub async fn back_up(home: &Path, with_vault_key: bool) -> anyhow::Result<File> {
    let dir = existing(home)?;
    check_owner(&dir)?;
    let scratch = tempfile::Builder::new()
        .prefix("backup-")
        .tempdir_in(&dir)?;
    let target = scratch.path().join(DATABASE);
    if let Some(_lock) = private_file::lock(&dir)? {
        ensure!(
            dir.join(DATABASE).exists(),
            "this relay is on PostgreSQL, or has lost its database; start it, and back it up then"
        );
        let store = open_sqlite(&dir).await?;
        backup::write(
            &store,
            &dir,
            with_vault_key.then(|| dir.join(VAULT_KEY)).as_deref(),
            &target,
        )
        .await?;
        store.database().close().await;
    } else {
        let file = target.strip_prefix(&dir)?.to_string_lossy().into_owned();
        ask::<()>(
            &dir,
            OwnerRequest::BackUp {
                file,
                with_vault_key,
            },
            LONGEST,
        )
        .await?;
    }
    let backup = private_file::open(&target)?;
    checksum::append(&backup)
        .context("cannot finish the backup; check the room in the relay's home")?;
    Ok(backup)
}

/// Nothing of the present relay is touched until the backup has been found whole. One that is
/// running starts again.
pub async fn restore(home: &Path, mut backup: impl Read) -> anyhow::Result<Restored> {
    let dir = home.join("relay");
    private_file::create_dir(&dir)
        .with_context(|| format!("cannot use {}; run this as the relay's user", dir.display()))?;
    check_owner(&dir)?;
    let restarted = is_running(&dir)?;
    if restarted
        && ask::<Live>(&dir, OwnerRequest::Status, TIMEOUT)
            .await?
            .database
            != "sqlite"
    {
        bail!(Problem::invalid(
            "this relay is on PostgreSQL; restore into a new home, and then `drover \
             move-database` to an empty database"
        ));
    }
    let scratch = tempfile::Builder::new()
        .prefix("restore-")
        .tempdir_in(&dir)?;
    let draft = scratch.path().join(DATABASE);
    let mut file = private_file::open(&draft)?;
    let verdict = io::copy(&mut backup, &mut file)
        .and_then(|_| checksum::remove(&file))
        .context("cannot copy the backup into the relay's home")?;
    drop(file);
    let may_be_on_postgres = has_served(&dir) && !dir.join(DATABASE).exists();
    let restored = Restored {
        restarted,
        may_be_on_postgres,
        ..revive(&draft, verdict).await?
    };
    fs::rename(&draft, dir.join(STAGED)).and_then(|()| File::open(&dir)?.sync_all())?;
    if restarted {
        ask::<()>(&dir, OwnerRequest::Restart, TIMEOUT).await?;
        let deadline = Instant::now() + STOP_WAIT;
        while dir.join(STAGED).exists() {
            ensure!(
                Instant::now() < deadline,
                "the relay has not started again; the backup takes effect when it does"
            );
            sleep(POLL).await;
        }
        ask::<Live>(&dir, OwnerRequest::Status, STOP_WAIT).await?;
    } else if let Some(_lock) = private_file::lock(&dir)? {
        put_in_place(&dir)?;
    }
    Ok(restored)
}
