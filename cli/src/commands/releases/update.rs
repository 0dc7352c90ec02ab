//! Replaces this very program.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use drover_host::private_file;
use drover_proto::{
    ErrorCode,
    release::{self, CLI, INDEX, Program, Release},
    v1::Problem,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{client::Client, show::Format};

const FILE: &str = "update.json";
const VERSION: u64 = 1;
const MAX_INDEX_BYTES: u64 = 1 << 20;
const NETWORK_TIMEOUT: Duration = Duration::from_secs(30);
const RELAY: &str = "relay";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover update                                  From the relay, whose release key is pinned the first time
  drover update --source https://files.example/drover --key KEY")]
pub struct Args {
    /// An address or a folder with a signed release, or `relay`; it is remembered [default: relay]
    #[arg(long, value_name = "URL|DIR", env = "DROVER_UPDATE_SOURCE")]
    source: Option<String>,
    /// The key that must have signed it; it is remembered
    #[arg(long, env = "DROVER_UPDATE_KEY", value_parser = release::parse_key)]
    key: Option<String>,
    /// Only say whether the source has another program
    #[arg(long)]
    check: bool,
}

#[derive(Serialize, Deserialize)]
struct UpdateSettings {
    source: String,
    key: String,
}

enum Source {
    Relay(Box<Client>),
    Web(String),
    Folder(PathBuf),
}

impl Source {
    async fn fetch(&self, name: &str, max_bytes: u64) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Relay(client) => super::fetch(client, name, max_bytes).await,
            Self::Folder(folder) => fs::read(folder.join(name)).with_context(|| {
                format!("cannot read {name} in {}; check --source", folder.display())
            }),
            Self::Web(address) => download(address, name, max_bytes).await,
        }
    }

    /// Also returns the name under which the source is remembered.
    fn open(home: &Path, name: String) -> anyhow::Result<(Self, String)> {
        let lowered = name.to_ascii_lowercase();
        if lowered == RELAY {
            return Ok((Self::Relay(Box::new(Client::new(home)?)), lowered));
        }
        if lowered.starts_with("https://") || lowered.starts_with("http://") {
            return Ok((Self::Web(name.clone()), name));
        }
        let folder = std::path::absolute(name)?;
        let name = folder.to_string_lossy().into_owned();
        Ok((Self::Folder(folder), name))
    }
}

async fn download(address: &str, name: &str, max_bytes: u64) -> anyhow::Result<Vec<u8>> {
    let failed = |error| {
        let why = format!(
            "cannot fetch {name}: {:#}; check --source",
            anyhow::Error::new(error)
        );
        Problem::new(ErrorCode::Unreachable, why)
    };
    let http = reqwest::Client::builder()
        .connect_timeout(NETWORK_TIMEOUT)
        .read_timeout(NETWORK_TIMEOUT)
        .build()?;
    let request = http.get(format!("{}/{name}", address.trim_end_matches('/')));
    let mut response = request
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        ensure!(
            body.len() as u64 <= max_bytes,
            "{name} is longer than it should be; check --source"
        );
    }
    Ok(body)
}

pub async fn run(home: &Path, args: Args, format: Format) -> anyhow::Result<()> {
    let (known_source, known_key) =
        private_file::read_json::<UpdateSettings>(&home.join(FILE), VERSION)?
            .map(|settings| (settings.source, settings.key))
            .unzip();
    let named = args.source.or(known_source).unwrap_or(RELAY.to_owned());
    let (source, named) = Source::open(home, named)?;
    let release = Release::parse(&source.fetch(INDEX, MAX_INDEX_BYTES).await?)?;
    // The relay is known by its certificate, and so may name its own key.
    let offered = release
        .keys
        .last()
        .filter(|_| named == RELAY)
        .map(|newest| newest.key.clone());
    let key = args
        .key
        .or(known_key)
        .or(offered)
        .ok_or_else(|| Problem::invalid("give --key, which `drover sign-release` printed"))?;
    let program = release.verified(CLI, &key)?;
    let own = std::env::current_exe()?;
    private_file::create_dir(home)?;
    private_file::write_json(
        &home.join(FILE),
        VERSION,
        &UpdateSettings {
            source: named,
            key: release::successor(&key, &release.keys),
        },
    )?;

    let is_other = std::fs::File::open(&own).and_then(Program::of)?.sha256 != program.sha256;
    let line = match (is_other, args.check) {
        (false, _) => "This is the source's program already.".to_owned(),
        (true, true) => format!("The source has another program, {:.12}.", program.sha256),
        (true, false) => {
            let contents = source
                .fetch(&release::file_name(CLI), program.bytes)
                .await?;
            program.check(&contents)?;
            format!(
                "{} is now {}. What is running goes on as it was until it is restarted.",
                own.display(),
                replace(&own, &contents)?
            )
        }
    };
    let document = json!({
        "available": is_other,
        "updated": is_other && !args.check,
        "sha256": program.sha256,
    });
    Ok(format.print(&document, &line)?)
}

/// Only a program that runs on this machine takes the old one's place. Returns the version that it
/// names.
fn replace(own: &Path, contents: &[u8]) -> anyhow::Result<String> {
    let candidate = tempfile::TempPath::try_from_path(own.with_added_extension("new"))?;
    let written = private_file::write(&candidate, contents)
        .and_then(|()| fs::set_permissions(&candidate, fs::Permissions::from_mode(0o755)));
    written.with_context(|| {
        format!(
            "cannot write beside {}; run this as its owner",
            own.display()
        )
    })?;
    let answer = std::process::Command::new(&candidate)
        .arg("--version")
        .output()
        .ok()
        .filter(|answer| answer.status.success());
    let version = answer
        .map(|answer| String::from_utf8_lossy(&answer.stdout).trim().to_owned())
        .filter(|version| version.starts_with("drover "));
    let version =
        version.context("the new program does not run on this machine, so the old one stays")?;
    candidate.persist(own)?;
    Ok(version)
}
