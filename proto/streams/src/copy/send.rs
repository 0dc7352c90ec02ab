//! The end that has the files.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Seek},
    sync::atomic::Ordering,
};

use aws_lc_rs::digest::{Context, SHA256};
use drover_proto::{
    ErrorCode,
    v1::{Empty, FileEntry, Have, Problem, Receipt, file_entry::Kind, flow::Part},
};

use super::{
    Line, Listing, PIECE_BYTES,
    listing::{Identity, is_as_listed},
    trouble,
};
use crate::out_of_turn;

/// A failure has also been sent to the other end.
pub fn send(line: &Line<'_>, listing: &Listing) -> Result<Receipt, Problem> {
    send_all(line, listing).inspect_err(|problem| line.tether.push(Part::Failure(problem.clone())))
}

fn send_all(line: &Line<'_>, listing: &Listing) -> Result<Receipt, Problem> {
    let files = || {
        (0..)
            .zip(&listing.entries)
            .filter_map(|(index, listed)| match listed.0.kind {
                Some(Kind::File(size)) => Some((index, listed, size)),
                _ => None,
            })
    };
    line.progress
        .total
        .fetch_add(files().map(|(.., size)| size).sum(), Ordering::Relaxed);
    listing
        .entries
        .iter()
        .try_for_each(|(entry, _)| say(line, Part::Entry(entry.clone())))?;
    line.send(Part::End(Empty {}))?;
    let mut had = BTreeMap::new();
    loop {
        match line.take()? {
            Part::Have(have)
                if have.entry < listing.entries.len() as u64
                    && have.sha256.len() == SHA256.output_len =>
            {
                had.insert(have.entry, have);
            }
            Part::End(_) => break,
            _ => return Err(out_of_turn()),
        }
    }
    files().try_for_each(|(index, listed, size)| {
        send_file(line, listing, listed, size, had.get(&index))
    })?;
    match line.take()? {
        Part::Receipt(receipt) => Ok(receipt),
        _ => Err(out_of_turn()),
    }
}

/// A receiver that has given up takes nothing more, so waiting for room must not keep this end from
/// hearing why.
fn say(line: &Line<'_>, part: Part) -> Result<(), Problem> {
    line.runtime.block_on(async {
        tokio::select! {
            biased;
            heard = line.tether.take() => Err(if let Part::Failure(problem) = heard? { problem } else { out_of_turn() }),
            sent = line.tether.send(part) => sent,
        }
    })
}

fn send_file(
    line: &Line<'_>,
    listing: &Listing,
    (entry, identity): &(FileEntry, Identity),
    size: u64,
    have: Option<&Have>,
) -> Result<(), Problem> {
    let (mut file, name) = (listing.open(entry)?, listing.name_of(entry));
    let changed = || {
        Problem::new(
            ErrorCode::ChangedMeanwhile,
            format!(
                "{} changed while it was being copied; try again",
                name.display()
            ),
        )
    };
    // What was judged fit to send is the file that was listed, and not one that has taken its name
    // since.
    if !is_as_listed(&file, size, identity) {
        return Err(changed());
    }
    let (mut offset, mut sum) = agree(line, &file, have.filter(|have| have.length <= size))?;
    if offset == 0 {
        file.rewind()
            .map_err(|error| trouble("read", &name, error))?;
    }
    say(line, Part::Begin(offset))?;
    line.advance(offset);
    while offset < size {
        let wanted = (size - offset).min(PIECE_BYTES as u64);
        let mut piece = Vec::with_capacity(wanted as usize);
        if (&file)
            .take(wanted)
            .read_to_end(&mut piece)
            .map_err(|error| trouble("read", &name, error))?
            < wanted as usize
        {
            return Err(changed());
        }
        sum.update(&piece);
        say(line, Part::Bytes(piece.into()))?;
        line.advance(wanted);
        offset += wanted;
    }
    if !is_as_listed(&file, size, identity) {
        return Err(changed());
    }
    say(line, Part::Sha256(sum.finish().as_ref().to_vec().into()))
}

/// Where to carry on, which is the start unless what the receiver has is truly the start of this
/// file.
fn agree(line: &Line<'_>, file: &File, have: Option<&Have>) -> Result<(u64, Context), Problem> {
    if let Some(have) = have
        && let Some(sum) = line.hash(file, have.length)?
        && sum.clone().finish().as_ref() == have.sha256
    {
        return Ok((have.length, sum));
    }
    Ok((0, Context::new(&SHA256)))
}
