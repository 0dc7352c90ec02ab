//! Files for the assistant to work with. They go to the servers as an ordinary copy, and never to
//! the model.

use std::{fs, path::Path, sync::Arc};

use anyhow::ensure;
use drover_ops::{
    operations::{
        Call,
        streams::{UPLOAD, Upload},
    },
    selector::fold_names,
};
use drover_proto::{ErrorCode, names::is_name_char, v1::Problem};
use drover_render::{Board, board::outcome};
use drover_streams::copy::{self, BlockingStream, Listing, Local};

use super::conversation::Session;
use crate::{
    client::Client,
    job::{self, copies::Copies},
    show::{self, Format},
};

pub const FOLDER: &str = "/var/tmp";
const MAX_BYTES: u64 = 2 << 30;
const CONCURRENCY: u32 = 16;

/// Checks that a file can be attached, and returns its size.
pub fn check(file: &Path) -> Result<u64, Problem> {
    let unfit = |why: &dyn std::fmt::Display| {
        Problem::invalid(format!("cannot attach {}: {why}", file.display()))
    };
    let metadata = fs::metadata(file).map_err(|error| unfit(&error))?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(unfit(&"it is no file of at most 2 GiB; use `drover cp`"));
    }
    Ok(metadata.len())
}

/// Copies a file to the conversation's servers, and returns what to add to the message.
pub async fn upload(
    session: Session<'_>,
    selector: &str,
    file: &Path,
    folder: &str,
) -> anyhow::Result<String> {
    let bytes = check(file)?;
    let name = file
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|c| !is_name_char(c), "_");
    let path = format!(
        "{}/drover-{}-{name:.200}",
        folder.trim_end_matches('/'),
        session.id
    );
    let board = copy_to(session.client, selector, file, &path).await?;
    let (reached, missed): (Vec<_>, Vec<_>) = board
        .results()
        .into_iter()
        .partition(|result| outcome(result).is_success());
    let why = missed.first().map(|result| {
        format!(
            "{name} did not reach {}: {}",
            result.node,
            show::verdict(result)
        )
    });
    ensure!(
        !reached.is_empty(),
        Problem::new(ErrorCode::NotAttached, why.unwrap_or_default())
    );
    let names = fold_names(reached.iter().map(|result| result.node.as_str()));
    let rest = if missed.is_empty() {
        String::new()
    } else {
        format!(
            ", but not on {}",
            fold_names(missed.iter().map(|result| result.node.as_str()))
        )
    };
    Ok(format!(
        "\n\n[Attached: {path} ({bytes} bytes), on {names}{rest}]"
    ))
}

async fn copy_to(
    client: &Client,
    selector: &str,
    file: &Path,
    path: &str,
) -> anyhow::Result<Board> {
    let listing = Listing::of(file, &Local, &|| Ok(()))?.for_owner_alone();
    let upload = Upload {
        path: path.to_owned(),
        ..Upload::default()
    };
    let call = Call::of(&UPLOAD, &upload)?;
    let mut options = job::Options::default();
    options.concurrency = Some(CONCURRENCY);
    let source = options.submission(selector.to_owned(), &call)?;
    let copies = Copies {
        client,
        local_end: Arc::new(move |line: &BlockingStream<'_>, _: &str| copy::send(line, &listing)),
        receives: false,
    };
    match copies.collect(&source, Format::Json, |_, _| {}).await? {
        (board, None) => Ok(board),
        (_, Some(failure)) => Err(failure),
    }
}
