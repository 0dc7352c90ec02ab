//! The programs that the relay gives out, and the script that installs the agent. None of it is
//! secret.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use anyhow::{Context, ensure};
use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use data_encoding::HEXLOWER;
use drover_proto::{
    ids, release,
    release::{AGENT, CLI, INDEX, Program, Release},
};
use drover_tls::RelayTls;
use drover_transport::RelayUrl;
use tokio_util::io::ReaderStream;

const INSTALLER: &str = include_str!("install.sh");

pub struct Releases {
    tls: Arc<RelayTls>,
    /// Without one, it gives out its own program and the agent that was installed with that.
    folder: Option<PathBuf>,
    own: PathBuf,
    /// With these a file is read only once for each time that it changes.
    measured: Mutex<BTreeMap<PathBuf, (SystemTime, Program)>>,
}

/// The programs in a release's folder, by file name.
pub fn programs_in(folder: &Path) -> io::Result<BTreeMap<String, PathBuf>> {
    let is_program = |name: &str| {
        let machine = [AGENT, CLI]
            .iter()
            .find_map(|program| name.strip_prefix(program)?.strip_prefix('-'));
        machine.is_some_and(|machine| {
            machine != "agent"
                && machine
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '_')
        })
    };
    let files = fs::read_dir(folder)?
        .flatten()
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    Ok(files
        .filter(|(name, path)| is_program(name) && path.is_file())
        .collect())
}

impl Releases {
    pub fn open(tls: Arc<RelayTls>, folder: Option<PathBuf>) -> anyhow::Result<Arc<Self>> {
        ensure!(
            folder.as_ref().is_none_or(|it| it.is_dir()),
            "--releases names no folder; make it, or leave the flag out"
        );
        let releases = Self {
            tls,
            folder,
            own: std::env::current_exe()?,
            measured: Mutex::default(),
        };
        releases.signed_elsewhere()?;
        Ok(Arc::new(releases))
    }

    fn files(&self) -> io::Result<BTreeMap<String, PathBuf>> {
        let Some(folder) = &self.folder else {
            let beside =
                ["../lib/drover/drover-agent", AGENT].map(|place| self.own.with_file_name(place));
            let agent = beside
                .into_iter()
                .find(|path| path.is_file())
                .map(|path| (AGENT, path));
            return Ok(agent
                .into_iter()
                .chain([(CLI, self.own.clone())])
                .map(|(name, path)| (release::file_name(name), path))
                .collect());
        };
        programs_in(folder)
    }

    fn signed_elsewhere(&self) -> anyhow::Result<Option<Release>> {
        let index = self
            .folder
            .as_ref()
            .map(|folder| folder.join(INDEX))
            .filter(|index| index.exists());
        let read = |index: PathBuf| {
            anyhow::Ok(Release::parse(
                &fs::read(&index).with_context(|| format!("cannot read {}", index.display()))?,
            )?)
        };
        let release = index.map(read).transpose()?;
        self.tls.change(|known| {
            known.release_keys = release.as_ref().map(|release| release.keys.clone())
        });
        Ok(release)
    }

    fn measure(&self, path: PathBuf) -> io::Result<Program> {
        let file = fs::metadata(&path)?;
        let mut measured = self.measured.lock().unwrap_or_else(PoisonError::into_inner);
        let modified = file.modified()?;
        if let Some((then, program)) = measured.get(&path)
            && *then == modified
            && program.bytes == file.len()
        {
            return Ok(program.clone());
        }
        let program = Program::of(fs::File::open(&path)?)?;
        measured.insert(path, (modified, program.clone()));
        Ok(program)
    }

    /// Returns a release that has at least the programs whose names begin so.
    async fn release(self: &Arc<Self>, wanted: &'static str) -> anyhow::Result<Release> {
        let this = self.clone();
        let reading = move || {
            if let Some(release) = this.signed_elsewhere()? {
                return Ok(release);
            }
            let files = this
                .files()?
                .into_iter()
                .filter(|(name, _)| name.starts_with(wanted));
            let programs = files
                .map(|(name, path)| Ok((name, this.measure(path)?)))
                .collect::<io::Result<_>>()?;
            Ok(this.tls.keys().releases.release(programs))
        };
        tokio::task::spawn_blocking(reading).await?
    }

    /// The script that installs the agent.
    pub async fn installer(self: &Arc<Self>) -> anyhow::Result<String> {
        let is_plain = |word: &str| {
            word.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let programs = self.release(AGENT).await?.programs;
        let agents = programs
            .iter()
            .filter(|(name, it)| name.starts_with(AGENT) && is_plain(name) && is_plain(&it.sha256));
        let lines: Vec<_> = agents
            .map(|(name, program)| format!("{} {name}", program.sha256))
            .collect();
        ensure!(
            !lines.is_empty(),
            "the relay has no drover-agent to give out; install one beside it, or give it \
             --releases"
        );
        Ok(INSTALLER.replace("@AGENTS@", &lines.join("\n")))
    }

    /// `echo` is built into every shell, so the token is in no process's arguments.
    pub async fn install_line(self: &Arc<Self>, url: &RelayUrl, token: &str) -> Option<String> {
        let sum = HEXLOWER.encode(&ids::sha256(self.installer().await.ok()?.as_bytes()));
        Some(format!(
            "(u='{url}'; s=$(curl -fsSk \"$u/install.sh\") && if printf '%s\\n' \"$s\" | \
             sha256sum | grep -q ^{sum}; then echo {token} | sh -c \"$s\" sh \"$u\"; else echo \
             'error: the installer is not the one that this line was made for; get a new line' \
             >&2; false; fi)"
        ))
    }

    /// Serves the index of the release, or one of its programs.
    pub async fn file(self: &Arc<Self>, name: &str) -> anyhow::Result<Response> {
        if name == INDEX {
            return Ok(axum::Json(self.release("").await?).into_response());
        }
        let file = tokio::fs::File::open(
            self.files()?
                .get(name)
                .context("the relay has no such program")?,
        )
        .await?;
        let length = [(header::CONTENT_LENGTH, file.metadata().await?.len())];
        Ok((
            length,
            Body::from_stream(ReaderStream::with_capacity(file, 1 << 16)),
        )
            .into_response())
    }
}
