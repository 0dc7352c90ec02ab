//! What other processes on a node may learn from its home.

use std::path::Path;

use anyhow::Context;

use crate::{enrolment::Enrolment, options::Options};

/// The name under which a relay has admitted the node in `dir`. Flags for another relay are an
/// error.
pub fn admitted_name(dir: &Path, options: &Options) -> anyhow::Result<Option<String>> {
    let token = options.join_token()?;
    let enrolment = Enrolment::resolve(Enrolment::load(dir)?, options, token.as_ref())?;
    Ok(enrolment.admitted.map(|admitted| admitted.name))
}

pub fn release_key(dir: &Path) -> anyhow::Result<String> {
    let key = Enrolment::load(dir)?.and_then(|enrolment| enrolment.release_key);
    key.context("this node has pinned no release key; start it with --release-key")
}

/// Fetches one of the relay's programs, by a connection of its own.
pub async fn download(dir: &Path, name: &str, bytes: u64) -> anyhow::Result<Vec<u8>> {
    let enrolment = Enrolment::load(dir)?.context("this node has no relay")?;
    let connection = enrolment.dialer().connect().await?;
    let fetched = connection
        .get(&format!("/releases/{name}"), bytes.try_into()?)
        .await;
    connection.close().await;
    Ok(fetched?)
}
