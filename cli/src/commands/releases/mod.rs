//! `upgrade`, `update` and `sign-release`.

pub mod update;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use drover_host::private_file;
use drover_ops::change::{StepType as _, steps};
use drover_proto::{
    ErrorCode,
    release::{AGENT, FORMAT, INDEX, Program, Release, Signer},
    v1::Problem,
};
use serde_json::json;

use super::change::{ChangeFlags, ChangeRequest};
use crate::{client::Client, show::Format};

/// Each node of a batch downloads the agent, and so many at once leave the relay room for its other
/// work.
const USUAL_CONCURRENCY: u32 = 32;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover upgrade all --dry-run
  drover upgrade env=prod --batch 10% --rollback")]
pub struct Upgrade {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  drover sign-release /srv/drover-releases --key ~/release.key")]
pub struct Sign {
    /// A folder of programs, named like drover-agent-x86_64 and drover-aarch64
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The private key, which is made if it is not there
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// First replace the key by a new one that it endorses
    #[arg(long)]
    rotate: bool,
}

async fn fetch(client: &Client, name: &str, bytes: u64) -> anyhow::Result<Vec<u8>> {
    let fetched = client
        .connection()
        .await?
        .get(&format!("/releases/{name}"), bytes.try_into()?)
        .await;
    Ok(fetched.map_err(|error| {
        Problem::new(
            ErrorCode::Unreachable,
            format!("the relay did not give {name}: {error}"),
        )
    })?)
}

pub async fn upgrade(
    client: &Client,
    Upgrade {
        selector,
        mut flags,
    }: Upgrade,
    format: Format,
) -> anyhow::Result<u8> {
    let mut release = Release::parse(&fetch(client, INDEX, 0).await?)?;
    release.programs.retain(|name, _| name.starts_with(AGENT));
    let none = Problem::new(
        ErrorCode::Unsupported,
        "the relay has no drover-agent to give out; install one beside it, or give it --releases",
    );
    ensure!(!release.programs.is_empty(), none);
    flags.job.concurrency.get_or_insert(USUAL_CONCURRENCY);
    let step = json!({
        "step": steps::Upgrade::NAME,
        "program": AGENT,
        "release": serde_json::to_string(&release)?,
        "literal": true,
    });
    ChangeRequest::of(selector, step, flags)
        .roll_out(client, format)
        .await
}

pub fn sign(
    Sign {
        folder,
        key,
        rotate,
    }: Sign,
    format: Format,
) -> anyhow::Result<()> {
    let files = drover_relay::programs_in(&folder)
        .with_context(|| format!("cannot read {}", folder.display()))?;
    ensure!(
        !files.is_empty(),
        Problem::invalid(format!(
            "{} has no program; name them like drover-agent-x86_64",
            folder.display()
        ))
    );
    let key = std::path::absolute(key)?;
    let programs = files
        .into_iter()
        .map(|(name, path)| Ok((name, std::fs::File::open(&path).and_then(Program::of)?)));
    let signer = match private_file::read_json::<Signer>(&key, FORMAT)? {
        Some(signer) if !rotate => signer,
        earlier => {
            let signer = Signer::generate(earlier.as_ref());
            private_file::write_json(&key, FORMAT, &signer).map(|()| signer)?
        }
    };
    let release = signer.release(programs.collect::<std::io::Result<_>>()?);
    std::fs::write(folder.join(INDEX), serde_json::to_vec_pretty(&release)?)
        .with_context(|| format!("cannot write {INDEX}"))?;
    let names = release.programs.keys().cloned().collect::<Vec<_>>();
    let public = signer.public_key();
    Ok(format.print(
        &json!({ "programs": names, "key": public }),
        &format!("Signed {} with the key {public}", names.join(", ")),
    )?)
}
