//! Moves the oldest entries from the relay's log into a file.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{self, Path},
};

use anyhow::{Context, bail};
use drover_proto::{
    ErrorCode,
    text::inert_json,
    v1::{AuditEntry, CutAuditRequest, Problem},
};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{
    call_access,
    chain::{self, Head},
    describe,
};
use crate::{client::Client, show::Format};

/// The relay deletes nothing until the whole log has been verified and the file is safely on disk.
pub async fn run(
    client: &Client,
    home: &Path,
    path: &Path,
    before_ms: Option<u64>,
    format: Format,
) -> anyhow::Result<()> {
    let name = path.display();
    if path.symlink_metadata().is_ok() {
        bail!(Problem::invalid(format!(
            "{name} exists, and may be an earlier archive; choose another name"
        )));
    }
    let whole_path = path::absolute(path)?;
    let folder = whole_path
        .parent()
        .context("the archive needs a file's name")?;
    let unwritable = || format!("cannot write {name}, so the log was not cut");
    let draft = NamedTempFile::new_in(folder).with_context(unwritable)?;
    let mut writer = BufWriter::new(draft.as_file());

    let mut count = 0_u64;
    let mut last = Head::default();
    let mut is_past_end = false;
    let write = |entry: &AuditEntry| {
        // Only the start of the log can be cut, even if the clock was put back later.
        is_past_end |= before_ms.is_some_and(|before_ms| entry.at_unix_ms >= before_ms);
        if !is_past_end {
            writeln!(writer, "{}", inert_json(&describe(entry).to_string()))
                .with_context(unwritable)?;
            count += 1;
            last = Head {
                number: entry.number,
                hash: entry.hash.clone(),
            };
        }
        Ok(())
    };
    chain::verify_relay(client, home, &[], None, write).await?;
    if count == 0 {
        return Ok(format.print(
            &json!({ "archived": 0 }),
            "No entry is that old, so no file was written.",
        )?);
    }
    writer.flush().with_context(unwritable)?;
    drop(writer);
    persist(draft, path, folder).with_context(unwritable)?;

    cut_log(client, &last, path).await?;
    let document =
        json!({ "archived": count, "through": last.to_string(), "file": name.to_string() });
    Ok(format.print(
        &document,
        &format!(
            "Moved {count} entries to {name}, which is now their only copy. The last is {last}"
        ),
    )?)
}

/// Gives the draft its name, durably, and never in place of another file.
fn persist(draft: NamedTempFile, path: &Path, folder: &Path) -> anyhow::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// Has the relay delete its entries up to `last`, which `archive` now holds.
async fn cut_log(client: &Client, last: &Head, archive: &Path) -> Result<(), Problem> {
    let request = CutAuditRequest {
        through: last.number,
        hash: last.hash.clone(),
    };
    let Err(problem) = call_access(client, async |rpc| rpc.cut_audit(request.clone()).await).await
    else {
        return Ok(());
    };
    let name = archive.display();
    let state = match problem.code() {
        ErrorCode::NotAllowed => format!("The log was not cut, so {name} is only a copy"),
        _ => {
            format!("Keep {name}; `drover audit --action cut_audit` shows whether the log was cut")
        }
    };
    Err(Problem::new(problem.code(), format!("{problem}. {state}")))
}
