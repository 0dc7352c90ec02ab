//! The schema's versions. A migration that has been released is never edited, and a new one goes in
//! both lists.

use anyhow::bail;
use sqlx::{
    PgPool, SqlStr, SqlitePool,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

macro_rules! migrations {
    ($folder:literal: $($name:literal),+) => {
        &[$(($name, include_str!(concat!("../migrations/", $folder, "/", $name, ".sql")))),+]
    };
}

const SQLITE: &[(&str, &str)] = migrations!("sqlite":
    "0001_identity", "0002_fleet", "0003_changes", "0004_leases", "0005_people", "0006_access",
    "0007_streams", "0008_console", "0009_assistant", "0010_tallies", "0011_files", "0012_invites",
    "0013_audit_indexes", "0014_undos", "0015_model_sessions", "0016_lease_profiles",
    "0017_sealed_bodies"
);

const POSTGRES: &[(&str, &str)] = migrations!("postgres":
    "0011_schema", "0012_invites", "0013_audit_indexes", "0014_undos", "0015_model_sessions",
    "0016_lease_profiles", "0017_sealed_bodies"
);

pub(crate) async fn migrate_sqlite(pool: &SqlitePool) -> anyhow::Result<()> {
    explain(migrator(SQLITE).run(pool).await)
}

pub(crate) async fn migrate_postgres(pool: &PgPool) -> anyhow::Result<()> {
    explain(migrator(POSTGRES).run(pool).await)
}

fn explain(migrated: Result<(), MigrateError>) -> anyhow::Result<()> {
    if let Err(MigrateError::VersionMissing(_)) = migrated {
        bail!("a newer version of Drover wrote it; upgrade this relay");
    }
    Ok(migrated?)
}

/// Takes pairs of a file's name and its statements.
fn migrator(files: &[(&'static str, &'static str)]) -> Migrator {
    let mut migrations = Vec::new();
    for &(name, sql) in files {
        let (version, description) = name.split_once('_').expect("a name has an underscore");
        migrations.push(Migration::new(
            version.parse().expect("a name starts with its number"),
            description.into(),
            MigrationType::Simple,
            SqlStr::from_static(sql),
            false,
        ));
    }
    Migrator::with_migrations(migrations)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_databases_have_every_migration_since_postgres_began() {
        let names = |files: &[(&'static str, &str)]| -> Vec<&'static str> {
            files.iter().map(|(name, _)| *name).collect()
        };
        // PostgreSQL's first migration makes the schema that SQLite reaches with its eleventh.
        assert_eq!(names(&SQLITE[11..]), names(&POSTGRES[1..]));
    }
}
