//! What other processes on a node may learn from its home.

use std::path::Path;

use anyhow::Context;
use drover_proto::v1::JoinToken;

use crate::{Options, enrolment::Enrolment};

/// The name under which a relay has admitted the node in `dir`. Flags for another relay are an
/// error.
pub fn admitted_name(dir: &Path, options: &Options) -> anyhow::Result<Option<String>> {
    let token: Option<JoinToken> = options.join.as_deref().map(str::parse).transpose()?;
    Ok(
        Enrolment::resolve(Enrolment::load(dir)?, options, token.as_ref())?
            .admitted
            .map(|admitted| admitted.name),
    )
}

pub fn release_key(dir: &Path) -> anyhow::Result<String> {
    let key = Enrolment::load(dir)?.and_then(|enrolment| enrolment.release_key);
    key.context("this node has pinned no release key; start it with --release-key")
}

/// Fetches one of the relay's programs, by a connection of its own.
pub async fn download(dir: &Path, name: &str, bytes: u64) -> anyhow::Result<Vec<u8>> {
    let connection = Enrolment::load(dir)?
        .context("this node has no relay")?
        .dialer()
        .connect()
        .await?;
    let fetched = connection
        .get(&format!("/releases/{name}"), bytes.try_into()?)
        .await;
    connection.close().await;
    Ok(fetched?)
}
