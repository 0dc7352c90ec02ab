//! Files and folders that only their owner can read, for keys and tokens.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use drover_proto::{ErrorCode, v1::Problem};

pub fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for reading and writing, creating it if need be.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

/// Replaces a file durably. After a crash it is wholly old or wholly new.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(dir)?.sync_all()
}

/// Reads a JSON file that says which `version` of its format it has. `None` if there is none.
pub fn read_json<T: serde::de::DeserializeOwned>(
    path: &Path,
    version: u64,
) -> Result<Option<T>, Problem> {
    let problem =
        |why: String| Problem::new(ErrorCode::BadHome, format!("{} {why}", path.display()));
    let text = match std::fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => {
            return Err(problem(format!(
                "cannot be read ({error}); check its owner"
            )));
        }
    };
    let damaged = |error| {
        problem(format!(
            "is damaged ({error}); restore it, or remove it to start afresh"
        ))
    };
    let value: serde_json::Value = text
        .trim_start_matches('\u{feff}')
        .parse()
        .map_err(damaged)?;
    if value["version"]
        .as_u64()
        .is_some_and(|found| found > version)
    {
        return Err(problem(
            "was written by a newer version of Drover; upgrade this one".to_owned(),
        ));
    }
    serde_json::from_value(value).map(Some).map_err(damaged)
}

/// `contents` must serialise as an object, to which the version is added.
pub fn write_json(
    path: &Path,
    version: u64,
    contents: &impl serde::Serialize,
) -> Result<(), Problem> {
    let written = serde_json::to_value(contents)
        .map_err(io::Error::from)
        .and_then(|mut value| {
            value["version"] = version.into();
            write(path, format!("{value:#}\n").as_bytes())
        });
    written.map_err(|error| {
        Problem::new(
            ErrorCode::BadHome,
            format!("cannot write {} ({error}); check the disk", path.display()),
        )
    })
}

/// Holds a folder for this process, for as long as the file stays open. `None` if another has it.
pub fn lock(dir: &Path) -> io::Result<Option<File>> {
    let file = open(&dir.join("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Makes and locks the folder of a relay or an agent.
pub fn claim(dir: &Path, user: &str) -> Result<File, Problem> {
    match create_dir(dir).and_then(|()| lock(dir)) {
        Ok(Some(lock)) => Ok(lock),
        Ok(None) => Err(Problem::new(
            ErrorCode::HomeInUse,
            format!(
                "another {user} is using {}; stop it, or give this one its own --home",
                dir.display()
            ),
        )),
        Err(error) => Err(Problem::new(
            ErrorCode::BadHome,
            format!(
                "cannot use {}: {error}; choose another folder with --home",
                dir.display()
            ),
        )),
    }
}
