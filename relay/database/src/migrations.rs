//! The schema's versions. A migration that has been released is never edited, and a new one goes in
//! both lists.

use anyhow::bail;
use sqlx::{
    SqlStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use crate::{Database, Pool};

macro_rules! migrations {
    ($folder:literal: $($name:literal),+) => {
        &[$(($name, include_str!(concat!("../migrations/", $folder, "/", $name, ".sql")))),+]
    };
}

const SQLITE: &[(&str, &str)] = migrations!("sqlite":
    "0001_identity", "0002_fleet", "0003_changes", "0004_leases", "0005_people", "0006_access", "0007_streams",
    "0008_console", "0009_assistant", "0010_tallies", "0011_files", "0012_invites", "0013_audit_indexes", "0014_undos",
    "0015_model_sessions", "0016_lease_profiles"
);

const POSTGRES: &[(&str, &str)] = migrations!("postgres": "0011_schema", "0012_invites", "0013_audit_indexes", "0014_undos", "0015_model_sessions", "0016_lease_profiles");

impl Database {
    pub(crate) async fn migrated(self) -> anyhow::Result<Self> {
        let migrated = match &self.0 {
            Pool::Sqlite(pool) => migrator(SQLITE).run(pool).await,
            Pool::Postgres(pool, _) => migrator(POSTGRES).run(pool).await,
        };
        match migrated {
            Err(MigrateError::VersionMissing(_)) => {
                bail!("a newer version of Drover wrote it; upgrade this relay")
            }
            migrated => Ok(migrated.map(|()| self)?),
        }
    }
}

fn migrator(files: &[(&'static str, &'static str)]) -> Migrator {
    let migration = |(name, sql): &(&'static str, &'static str)| {
        let (version, description) = name.split_once('_')?;
        let sql = SqlStr::from_static(sql);
        Some(Migration::new(
            version.parse().ok()?,
            description.into(),
            MigrationType::Simple,
            sql,
            false,
        ))
    };
    Migrator::with_migrations(
        files
            .iter()
            .map(|file| migration(file).expect("a name starts with its number"))
            .collect(),
    )
}
