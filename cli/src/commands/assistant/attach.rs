//! Files for the assistant to work with. They go to the servers as an ordinary copy, and never to
//! the model.

use std::{fs, path::Path, sync::Arc};

use anyhow::ensure;
use drover_ops::{
    operations::{
        Call,
        streams::{Transfer, UPLOAD},
    },
    selector::fold_names,
};
use drover_proto::{ErrorCode, names::is_name_char, v1::Problem};
use drover_streams::copy::{self, Line, Listing, Local};

use crate::{
    client::Client,
    job::{self, board::outcome, copies::Copies},
    show::{self, Format},
};

pub const FOLDER: &str = "/var/tmp";
const MAX_BYTES: u64 = 2 << 30;
const CONCURRENCY: u32 = 16;

/// Returns its size.
pub fn check(file: &Path) -> Result<u64, Problem> {
    let unfit = |why: &dyn std::fmt::Display| {
        Problem::invalid(format!("cannot attach {}: {why}", file.display()))
    };
    let metadata = fs::metadata(file).map_err(|error| unfit(&error))?;
    let fits = metadata.is_file() && metadata.len() <= MAX_BYTES;
    fits.then_some(metadata.len())
        .ok_or_else(|| unfit(&"it is no file of at most 2 GiB; use `drover cp`"))
}

/// Returns what to add to the message.
pub async fn upload(
    client: &Client,
    (conversation, selector): (&str, &str),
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
        "{}/drover-{conversation}-{name:.200}",
        folder.trim_end_matches('/')
    );
    let listing = Listing::of(file, &Local, &|| Ok(()))?.for_owner_alone();
    let call = Call::of(
        &UPLOAD,
        &Transfer {
            path: path.clone(),
            ..Transfer::default()
        },
    )?;
    let mut options = job::Options::default();
    options.concurrency = Some(CONCURRENCY);
    let copies = Copies {
        client,
        work: Arc::new(move |line: &Line<'_>, _: &str| copy::send(line, &listing)),
        receives: false,
    };
    let (board, trouble) = copies
        .carry(
            &options.submission(selector.to_owned(), &call)?,
            Format::Json,
            |_, _| {},
        )
        .await?;
    trouble.map_or(Ok(()), Err)?;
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
            fold_names(missed.iter().map(|it| it.node.as_str()))
        )
    };
    Ok(format!(
        "\n\n[Attached: {path} ({bytes} bytes), on {names}{rest}]"
    ))
}
