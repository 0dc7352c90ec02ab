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
    BlockingStream, Listing, PIECE_BYTES, file_error,
    listing::{Identity, is_as_listed},
};
use crate::errors::protocol_error;

/// Sends all that is listed. A failure has also been sent to the other end.
pub fn send(peer: &BlockingStream<'_>, listing: &Listing) -> Result<Receipt, Problem> {
    send_all(peer, listing)
        .inspect_err(|problem| peer.stream().push(Part::Failure(problem.clone())))
}

fn send_all(peer: &BlockingStream<'_>, listing: &Listing) -> Result<Receipt, Problem> {
    let sizes = listing
        .entries
        .iter()
        .filter_map(|(entry, _)| size_of_file(entry));
    peer.progress
        .total
        .fetch_add(sizes.sum(), Ordering::Relaxed);
    for (entry, _) in &listing.entries {
        send_part(peer, Part::Entry(entry.clone()))?;
    }
    peer.send(Part::End(Empty {}))?;
    let haves = receive_haves(peer, listing)?;
    for (index, (entry, identity)) in (0..).zip(&listing.entries) {
        if let Some(size) = size_of_file(entry) {
            send_file(peer, listing, entry, identity, size, haves.get(&index))?;
        }
    }
    match peer.take()? {
        Part::Receipt(receipt) => Ok(receipt),
        _ => Err(protocol_error()),
    }
}

fn size_of_file(entry: &FileEntry) -> Option<u64> {
    match entry.kind {
        Some(Kind::File(size)) => Some(size),
        _ => None,
    }
}

/// Learns what the receiver has already of each file, by the file's place in the list.
fn receive_haves(
    peer: &BlockingStream<'_>,
    listing: &Listing,
) -> Result<BTreeMap<u64, Have>, Problem> {
    let mut haves = BTreeMap::new();
    loop {
        match peer.take()? {
            Part::Have(have)
                if have.entry < listing.entries.len() as u64
                    && have.sha256.len() == SHA256.output_len =>
            {
                haves.insert(have.entry, have);
            }
            Part::End(_) => return Ok(haves),
            _ => return Err(protocol_error()),
        }
    }
}

/// A receiver that has given up takes nothing more, so waiting for room must not keep this end from
/// learning why.
fn send_part(peer: &BlockingStream<'_>, part: Part) -> Result<(), Problem> {
    peer.runtime.block_on(async {
        tokio::select! {
            biased;
            received = peer.stream().take() => match received? {
                Part::Failure(problem) => Err(problem),
                _ => Err(protocol_error()),
            },
            sent = peer.stream().send(part) => sent,
        }
    })
}

fn send_file(
    peer: &BlockingStream<'_>,
    listing: &Listing,
    entry: &FileEntry,
    identity: &Identity,
    size: u64,
    have: Option<&Have>,
) -> Result<(), Problem> {
    let mut file = listing.open(entry)?;
    let name = listing.name_of(entry);
    // What was judged fit to send is the file that was listed, and not one that has taken its name
    // since.
    if !is_as_listed(&file, size, identity) {
        return Err(changed_meanwhile(&name));
    }
    let (mut offset, mut sum) = resume_point(peer, &file, have.filter(|have| have.length <= size))?;
    if offset == 0 {
        file.rewind()
            .map_err(|error| file_error("read", &name, error))?;
    }
    send_part(peer, Part::Begin(offset))?;
    peer.advance(offset);
    while offset < size {
        let wanted = (size - offset).min(PIECE_BYTES as u64);
        let mut piece = Vec::with_capacity(wanted as usize);
        let read = (&file).take(wanted).read_to_end(&mut piece);
        if read.map_err(|error| file_error("read", &name, error))? < wanted as usize {
            return Err(changed_meanwhile(&name));
        }
        sum.update(&piece);
        send_part(peer, Part::Bytes(piece.into()))?;
        peer.advance(wanted);
        offset += wanted;
    }
    if !is_as_listed(&file, size, identity) {
        return Err(changed_meanwhile(&name));
    }
    send_part(peer, Part::Sha256(sum.finish().as_ref().to_vec().into()))
}

/// Where to carry on, which is the start unless what the receiver has is truly the start of this
/// file.
fn resume_point(
    peer: &BlockingStream<'_>,
    file: &File,
    have: Option<&Have>,
) -> Result<(u64, Context), Problem> {
    if let Some(have) = have
        && let Some(sum) = peer.hash(file, have.length)?
        && sum.clone().finish().as_ref() == have.sha256
    {
        return Ok((have.length, sum));
    }
    Ok((0, Context::new(&SHA256)))
}

fn changed_meanwhile(path: &std::path::Path) -> Problem {
    let why = format!(
        "{} changed while it was being copied; try again",
        path.display()
    );
    Problem::new(ErrorCode::ChangedMeanwhile, why)
}
