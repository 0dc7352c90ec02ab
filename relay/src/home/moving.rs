//! `drover move-database`.

use std::path::Path;

use anyhow::ensure;
use drover_database::{Address, Database};
use drover_host::private_file;
use drover_proto::{ErrorCode, v1::Problem};
use drover_store::folder::{DATABASE, backup::open_restored, moving::move_to_postgres};
use drover_tls::Keys;

use super::{check_owner, existing};

/// Moves all or nothing, and returns the number of rows.
pub async fn move_database(home: &Path, address: &Address) -> anyhow::Result<u64> {
    let dir = existing(home)?;
    check_owner(&dir)?;
    let running = || {
        Problem::new(
            ErrorCode::HomeInUse,
            "the relay is running; stop it with `drover down`. Its jobs go on meanwhile",
        )
    };
    let _lock = private_file::lock(&dir)?.ok_or_else(running)?;
    ensure!(
        dir.join(DATABASE).exists(),
        Problem::invalid("this relay has no SQLite database; it may have been moved already")
    );
    let store = open_restored(&dir, &dir.join("vault.key")).await?;
    let target = Database::postgres(address).await?;
    Keys::open(&store, &store.identity().await?.0, &dir).await?;

    move_to_postgres(&dir, &store, &target, address).await
}
