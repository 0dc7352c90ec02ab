//! `ai`: the models in files that this home's device can load.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, ensure};
use aws_lc_rs::digest;
use data_encoding::HEXLOWER;
use drover_device::models;
use drover_host::private_file;
use drover_proto::{ErrorCode, v1::Problem};
use reqwest::{StatusCode, header, redirect::Policy};
use serde_json::json;

use crate::show::{self, Format};

const READ_TIMEOUT: Duration = Duration::from_secs(60);
const GGUF_MAGIC: &[u8; 4] = b"GGUF";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the models that Drover knows and this home has, and how each would run here
    List,
    /// Download a model from Hugging Face (or HF_ENDPOINT), or take one from a file
    #[command(after_help = "Examples:
  drover ai pull qwen3-4b
  drover ai pull Qwen/Qwen3-1.7B-GGUF/Qwen3-1.7B-Q8_0.gguf
  drover ai pull ./mine.gguf
  drover browser kiosk ai-load --model qwen3-4b")]
    Pull {
        /// An id from `drover ai list`, OWNER/REPO/FILE.gguf, or a file here
        model: String,
    },
    /// Delete a model
    Rm {
        /// Its id
        model: String,
    },
}

pub async fn run(home: &Path, subcommand: Command, format: Format) -> anyhow::Result<()> {
    match subcommand {
        Command::List => list(home, format),
        Command::Pull { model } => pull(home, model.trim(), format).await,
        Command::Rm { model } => remove(home, &model, format),
    }
}

fn list(home: &Path, format: Format) -> anyhow::Result<()> {
    let mut all = models::catalogue(home);
    for model in &mut all {
        let gigabytes = model["size_bytes"].as_f64().unwrap_or_default() / 1e9;
        let state = if model["downloaded"] == true {
            "downloaded"
        } else {
            "not_downloaded"
        };
        model["size"] = format!("{gigabytes:.1} GB").into();
        model["state"] = state.into();
    }
    let columns = ["id", "size", "state", "fitness", "summary"];
    Ok(show::lists::records("models", &all, &columns, "", format)?)
}

fn remove(home: &Path, model: &str, format: Format) -> anyhow::Result<()> {
    let mut files = match models::place(home, model.trim()) {
        Some(file) => vec![file.with_extension("part"), file],
        None => Vec::new(),
    };
    files.retain(|file| file.exists());
    let why = format!("this home has no model `{model:.80}`; `drover ai list` shows those it has");
    ensure!(!files.is_empty(), Problem::new(ErrorCode::NoMatch, why));
    for file in files {
        fs::remove_file(file)?;
    }
    Ok(format.print(&json!({ "removed": model }), &format!("Removed {model}."))?)
}

fn unknown_model() -> Problem {
    Problem::invalid(
        "give an id from `drover ai list`, OWNER/REPO/FILE.gguf, or a .gguf file that is here",
    )
}

async fn pull(home: &Path, wanted: &str, format: Format) -> anyhow::Result<()> {
    let known = models::KNOWN
        .iter()
        .find(|known| known.id.eq_ignore_ascii_case(wanted));

    let stem = wanted
        .rsplit('/')
        .next()
        .map(str::to_ascii_lowercase)
        .and_then(|name| Some(name.strip_suffix(".gguf")?.to_owned()));
    let id = known
        .map(|known| known.id.to_owned())
        .or(stem)
        .ok_or_else(unknown_model)?;
    let file = models::place(home, &id).ok_or_else(|| {
        Problem::invalid("a model's file name has only A-Z a-z 0-9 . _ -; rename it")
    })?;
    let part = file.with_extension("part");
    if !file.exists() {
        private_file::create_dir(&models::folder(home))?;
        let busy = || {
            Problem::new(
                ErrorCode::Busy,
                "another `drover ai pull` is running in this home; wait for it",
            )
        };
        let _lock = private_file::lock(&models::folder(home))?.ok_or_else(busy)?;
        match (known, wanted.splitn(3, '/').collect::<Vec<_>>().as_slice()) {
            (Some(known), _) => download(known.repo, known.file, &part).await?,
            _ if Path::new(wanted).is_file() => {
                fs::copy(wanted, &part)?;
            }
            (_, [owner, repo, name]) if !["", ".", ".."].contains(owner) => {
                download(&format!("{owner}/{repo}"), name, &part).await?
            }
            _ => return Err(unknown_model().into()),
        }
        keep_if_gguf(&part, &file)?;
    }
    let line = format!(
        "This home has {id}. Its device loads it with: drover browser DEVICE ai-load --model {id}"
    );
    Ok(format.print(
        &json!({"model": id, "path": file, "bytes": fs::metadata(&file)?.len()}),
        &line,
    )?)
}

fn keep_if_gguf(part: &Path, file: &Path) -> anyhow::Result<()> {
    let mut opened = File::open(part)?;
    let mut start = [0; 4];
    if opened.read_exact(&mut start).is_err() || start != *GGUF_MAGIC {
        fs::remove_file(part)?;
        let why = "that is no GGUF model, so it was not kept; llama.cpp converts other formats";
        return Err(Problem::invalid(why).into());
    }
    opened.sync_all()?;
    Ok(fs::rename(part, file)?)
}

/// Carries on from what `part` has. The hub gives a file's size and SHA-256 before it redirects to
/// its storage.
async fn download(repo: &str, name: &str, part: &Path) -> anyhow::Result<()> {
    let url = format!("{}/{repo}/resolve/main/{name}", models::hub());
    let head = send(http_client(Policy::none())?.head(&url), &url).await?;
    let header = |name: &str| Some(head.headers().get(name)?.to_str().ok()?.trim_matches('"'));
    let checksum = header("x-linked-etag").filter(|sum| sum.len() == 64);
    // Without a size, the rest is asked for even if there may be none.
    let size = header("x-linked-size").and_then(|size| size.parse().ok());
    let file = File::options().append(true).create(true).open(part)?;
    // Without a checksum, nothing would show that the two halves belong together.
    let have = if checksum.is_some() {
        file.metadata()?.len()
    } else {
        0
    };
    if size.is_none_or(|size| have < size) {
        download_rest(&url, have, file, part).await?;
    }
    let Some(checksum) = checksum else {
        show::warn(&["the hub gave no checksum, so none was checked".to_owned()]);
        return Ok(());
    };
    if checksum != sha256_of(part)? {
        fs::remove_file(part)?;
        let why = "the model arrived with the wrong checksum, so it was not kept; try again";
        return Err(Problem::new(ErrorCode::BadChecksum, why).into());
    }
    Ok(())
}

/// Appends what follows the first `have` bytes, or starts afresh if the server sends it all.
async fn download_rest(url: &str, have: u64, mut file: File, path: &Path) -> anyhow::Result<()> {
    let request = http_client(Policy::default())?
        .get(url)
        .header(header::RANGE, format!("bytes={have}-"));
    let mut response = send(request, url).await?;
    let start = if response.status() == StatusCode::PARTIAL_CONTENT {
        have
    } else {
        0
    };
    file.set_len(start)?;
    let bar = show::progress::of_bytes(start, start + response.content_length().unwrap_or(0));
    while let Some(piece) = response
        .chunk()
        .await
        .context("the download broke off; the same command carries on")?
    {
        file.write_all(&piece)
            .with_context(|| format!("cannot write {}", path.display()))?;
        bar.inc(piece.len() as u64);
    }
    Ok(())
}

fn http_client(redirects: Policy) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .redirect(redirects)
        .read_timeout(READ_TIMEOUT)
        .build()
}

async fn send(
    mut request: reqwest::RequestBuilder,
    url: &str,
) -> anyhow::Result<reqwest::Response> {
    if let Ok(token) = std::env::var("HF_TOKEN") {
        request = request.bearer_auth(token);
    }
    let response = request
        .send()
        .await
        .with_context(|| format!("cannot reach {}", models::hub()))?;
    let why = format!(
        "{url} answers {}; check the name, and set HF_TOKEN for a gated model",
        response.status()
    );
    ensure!(
        response.status().as_u16() < 400,
        Problem::new(ErrorCode::DownloadFailed, why)
    );
    Ok(response)
}

fn sha256_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut sum = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = file.read(&mut buffer)? {
        sum.update(&buffer[..length]);
    }
    Ok(HEXLOWER.encode(sum.finish().as_ref()))
}
