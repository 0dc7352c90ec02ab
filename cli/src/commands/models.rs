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

const SILENCE: Duration = Duration::from_secs(60);
const MAGIC: &[u8; 4] = b"GGUF";

#[derive(clap::Subcommand)]
pub enum Order {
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

pub async fn run(home: &Path, order: Order, format: Format) -> anyhow::Result<()> {
    match order {
        Order::List => {
            let mut all = models::catalogue(home);
            for model in &mut all {
                model["size"] = format!(
                    "{:.1} GB",
                    model["size_bytes"].as_f64().unwrap_or_default() / 1e9
                )
                .into();
                model["state"] = if model["downloaded"] == true {
                    "downloaded"
                } else {
                    "not_downloaded"
                }
                .into();
            }
            Ok(show::lists::records(
                "models",
                &all,
                &["id", "size", "state", "fitness", "summary"],
                "",
                format,
            )?)
        }
        Order::Pull { model } => pull(home, model.trim(), format).await,
        Order::Rm { model } => {
            let files =
                models::place(home, model.trim()).map(|file| [file.with_extension("part"), file]);
            let there: Vec<_> = files
                .into_iter()
                .flatten()
                .filter(|file| file.exists())
                .collect();
            let why = format!(
                "this home has no model `{model:.80}`; `drover ai list` shows those it has"
            );
            ensure!(!there.is_empty(), Problem::new(ErrorCode::NoMatch, why));
            there.iter().try_for_each(fs::remove_file)?;
            Ok(format.print(&json!({ "removed": model }), &format!("Removed {model}."))?)
        }
    }
}

async fn pull(home: &Path, wanted: &str, format: Format) -> anyhow::Result<()> {
    let known = models::KNOWN
        .iter()
        .find(|known| known.id.eq_ignore_ascii_case(wanted));
    let unknown = || {
        Problem::invalid(
            "give an id from `drover ai list`, OWNER/REPO/FILE.gguf, or a .gguf file that is here",
        )
    };
    let stem = wanted
        .rsplit('/')
        .next()
        .map(str::to_ascii_lowercase)
        .and_then(|name| Some(name.strip_suffix(".gguf")?.to_owned()));
    let id = known
        .map(|known| known.id.to_owned())
        .or(stem)
        .ok_or_else(unknown)?;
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
        let _turn = private_file::lock(&models::folder(home))?.ok_or_else(busy)?;
        match (known, wanted.splitn(3, '/').collect::<Vec<_>>().as_slice()) {
            (Some(known), _) => download(known.repo, known.file, &part).await?,
            _ if Path::new(wanted).is_file() => drop(fs::copy(wanted, &part)?),
            (_, [owner, repo, name]) if !["", ".", ".."].contains(owner) => {
                download(&format!("{owner}/{repo}"), name, &part).await?
            }
            _ => return Err(unknown().into()),
        }
        let mut opened = File::open(&part)?;
        let mut start = [0; 4];
        if opened.read_exact(&mut start).is_err() || start != *MAGIC {
            fs::remove_file(&part)?;
            return Err(Problem::invalid(
                "that is no GGUF model, so it was not kept; llama.cpp converts other formats",
            )
            .into());
        }
        opened.sync_all().and_then(|()| fs::rename(&part, &file))?;
    }
    let line = format!(
        "This home has {id}. Its device loads it with: drover browser DEVICE ai-load --model {id}"
    );
    Ok(format.print(
        &json!({"model": id, "path": file, "bytes": fs::metadata(&file)?.len()}),
        &line,
    )?)
}

/// Carries on from what `part` has. The hub gives a file's size and SHA-256 before it redirects to
/// its storage.
async fn download(repo: &str, name: &str, part: &Path) -> anyhow::Result<()> {
    let url = format!("{}/{repo}/resolve/main/{name}", models::hub());
    let http = |redirects| {
        reqwest::Client::builder()
            .redirect(redirects)
            .read_timeout(SILENCE)
            .build()
    };
    let ask = |request: reqwest::RequestBuilder| async {
        let request = std::env::var("HF_TOKEN")
            .iter()
            .fold(request, |request, token| request.bearer_auth(token));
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
    };
    let head = ask(http(Policy::none())?.head(&url)).await?;
    let told = |name: &str| {
        Some(
            head.headers()
                .get(name)?
                .to_str()
                .ok()?
                .trim_matches('"')
                .to_owned(),
        )
    };
    let sum = told("x-linked-etag").filter(|sum| sum.len() == 64);
    let size = told("x-linked-size").and_then(|size| size.parse().ok());
    let mut file = File::options().append(true).create(true).open(part)?;
    // Without a checksum, nothing would show that the two halves belong together.
    let had = if sum.is_some() {
        file.metadata()?.len()
    } else {
        0
    };
    if size.is_none_or(|size| had < size) {
        let mut response = ask(http(Policy::default())?
            .get(&url)
            .header(header::RANGE, format!("bytes={had}-")))
        .await?;
        let had = if response.status() == StatusCode::PARTIAL_CONTENT {
            had
        } else {
            0
        };
        file.set_len(had)?;
        let bar = show::progress::of_bytes(had, had + response.content_length().unwrap_or(0));
        while let Some(piece) = response
            .chunk()
            .await
            .context("the download broke off; the same command carries on")?
        {
            file.write_all(&piece)
                .with_context(|| format!("cannot write {}", part.display()))?;
            bar.inc(piece.len() as u64);
        }
    }
    match sum {
        Some(sum) if sum != sha256_of(part)? => {
            fs::remove_file(part)?;
            Err(Problem::new(
                ErrorCode::BadChecksum,
                "the model arrived with the wrong checksum, so it was not kept; try again",
            )
            .into())
        }
        Some(_) => Ok(()),
        None => {
            show::warn(&["the hub gave no checksum, so none was checked".to_owned()]);
            Ok(())
        }
    }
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
