//! Files that are kept in the database.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path},
    time::SystemTime,
};

use anyhow::{Context, ensure};
use drover_database as sql;
use drover_host::private_file;

use crate::store::Store;

/// When a file was changed, and its length.
pub type FileStamp = (SystemTime, u64);

impl Store {
    pub async fn file(&self, path: &str) -> sql::Result<Option<Vec<u8>>> {
        sql::query_scalar("SELECT contents FROM files WHERE path = $1")
            .bind(path)
            .fetch_optional(&self.database)
            .await
    }

    /// Leaves one that is there.
    pub async fn add_file(&self, path: &str, contents: Vec<u8>) -> sql::Result<()> {
        let insert = sql::query("INSERT INTO files VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert
            .bind(path)
            .bind(contents)
            .execute(&self.database)
            .await
            .map(drop)
    }

    /// `None` deletes it.
    pub async fn put_file(&self, path: &str, contents: Option<Vec<u8>>) -> sql::Result<()> {
        let query = sql::query(match contents {
            Some(_) => {
                "INSERT INTO files VALUES ($1, $2) ON CONFLICT (path) DO UPDATE SET contents = $2"
            }
            None => "DELETE FROM files WHERE path = $1",
        });
        query
            .bind(path)
            .bind(contents)
            .execute(&self.database)
            .await
            .map(drop)
    }

    /// Writes the pages of memory into the relay's folder, and returns their paths.
    pub async fn unpack_memory(&self, dir: &Path) -> anyhow::Result<Vec<String>> {
        let select = sql::query_as::<(String, Vec<u8>)>(
            "SELECT path, contents FROM files WHERE path LIKE 'memory/%'",
        );
        let pages = select.fetch_all(&self.database).await?;
        for (path, contents) in &pages {
            ensure!(
                Path::new(path)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_))),
                "{path:?} is no page's path"
            );
            let file = dir.join(path);
            let written = private_file::create_dir(file.parent().unwrap_or(dir))
                .and_then(|()| private_file::write(&file, contents));
            written.with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(pages.into_iter().map(|(path, _)| path).collect())
    }
}

/// The pages of memory in a relay's folder, by their paths from there. Links are not followed.
pub fn memory_in(dir: &Path) -> BTreeMap<String, FileStamp> {
    let mut pages = BTreeMap::new();
    let mut folders = vec!["memory".to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(dir.join(&folder))
            .into_iter()
            .flatten()
            .flatten()
        {
            let (Ok(name), Ok(found)) = (entry.file_name().into_string(), entry.metadata()) else {
                continue;
            };
            if found.is_dir() {
                folders.push(format!("{folder}/{name}"));
            } else if found.is_file()
                && name.ends_with(".md")
                && let Ok(modified) = found.modified()
            {
                pages.insert(format!("{folder}/{name}"), (modified, found.len()));
            }
        }
    }
    pages
}
