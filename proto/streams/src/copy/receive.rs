//! The end that gets the files.

use std::{fs::File, io::Write, os::unix::fs::MetadataExt, sync::atomic::Ordering};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use drover_proto::{
    ErrorCode,
    v1::{Empty, FileEntry, Have, Problem, Receipt, file_entry::Kind, flow::Part},
};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::{
    BlockingStream, Destination, Naming, Rules, file_error, hard_links,
    names::{Names, check_requested, path_of, stays_inside},
    staging::Staging,
    target::Target,
};
use crate::errors::protocol_error;

const MAX_REASONS: usize = 20;
const MAX_REASON_CHARS: usize = 400;
/// The disk is set to work this often, so that the last sync has little left to wait for.
const WRITE_BACK_BYTES: u64 = 8 << 20;

struct Item {
    entry: FileEntry,
    /// It is to be made or replaced.
    due: bool,
    start: Option<Start>,
    /// This is set once a file has been gathered.
    sha256: Bytes,
}

/// What this end has of a file already.
struct Start {
    length: u64,
    sum: Context,
    /// It is the whole file in its place, and not a part in the staging folder.
    in_place: bool,
}

/// The receipt, or the failure, has also been sent to the other end.
pub fn receive(
    peer: &BlockingStream<'_>,
    destination: &Destination,
    rules: &dyn Rules,
) -> Result<Receipt, Problem> {
    let received = receive_all(peer, destination, rules);
    peer.stream()
        .push(received.clone().map_or_else(Part::Failure, Part::Receipt));
    received
}

fn receive_all(
    peer: &BlockingStream<'_>,
    destination: &Destination,
    rules: &dyn Rules,
) -> Result<Receipt, Problem> {
    let target = Target::find(destination, rules)?;
    let mut receipt = Receipt {
        path: target.real.to_string_lossy().into_owned(),
        ..Receipt::default()
    };
    let mut items = receive_list(peer, &target, &destination.naming, rules, &mut receipt)?;
    peer.progress
        .total
        .fetch_add(receipt.bytes, Ordering::Relaxed);
    let site = target
        .site()
        .map_err(|error| file_error("write", &target.real, error))?;
    let staging = Staging::claim(&site, &target.real, peer.stream())?;
    let receiver = Receiver {
        peer,
        target: &target,
        staging: &staging,
    };
    let done = staging
        .yielding(peer.stream(), || receiver.run(&mut items, &mut receipt))
        .and_then(|()| {
            let due: Vec<&FileEntry> = items
                .iter()
                .filter(|item| item.due)
                .map(|item| &item.entry)
                .collect();
            target.publish(&staging, &due).map(|()| Receipt {
                changed: !due.is_empty(),
                ..receipt
            })
        });
    match &done {
        Err(problem) if is_worth_resuming(problem) => staging.remove_if_empty(),
        _ => staging.remove(),
    }
    done
}

/// What has arrived is kept for the next try, unless it fills the disk, cannot be believed or is
/// unwanted.
fn is_worth_resuming(problem: &Problem) -> bool {
    !matches!(
        problem.code(),
        ErrorCode::DiskFull | ErrorCode::BadChecksum | ErrorCode::Abandoned | ErrorCode::Exists
    )
}

/// Everything is judged before anything is written.
fn receive_list(
    peer: &BlockingStream<'_>,
    target: &Target<'_>,
    naming: &Naming,
    rules: &dyn Rules,
    receipt: &mut Receipt,
) -> Result<Vec<Item>, Problem> {
    let mut names = Names::default();
    let mut items = Vec::new();
    loop {
        let entry = match peer.take()? {
            Part::Entry(entry) => entry,
            Part::End(_) if !items.is_empty() => return Ok(items),
            _ => return Err(protocol_error()),
        };
        names.admit(&entry)?;
        // Among several sources each is a tree of its own, and beside them lie the operator's other
        // files.
        let in_tree = match naming {
            Naming::Matching(patterns) => check_requested(&entry, patterns)?,
            Naming::Content | Naming::Name(_) => &entry.path[..],
        };
        let left_out = match &entry.kind {
            Some(Kind::LeftOut(why)) => Some(why.clone()),
            Some(Kind::Link(to)) if !rules.trusts_links() && !stays_inside(in_tree, to) => {
                Some(format!(
                    "{} is a link to {}, outside the copy",
                    path_of(&entry).display(),
                    String::from_utf8_lossy(to)
                ))
            }
            _ => None,
        };
        if let Some(Kind::File(size)) = entry.kind {
            receipt.files += 1;
            receipt.bytes = receipt.bytes.saturating_add(size);
        }
        let due = left_out.is_none() && target.is_due(&entry)?;
        if let Some(why) = left_out {
            receipt.left_out += 1;
            if receipt.reasons.len() < MAX_REASONS {
                receipt
                    .reasons
                    .push(why.chars().take(MAX_REASON_CHARS).collect());
            }
        }
        items.push(Item {
            entry,
            due,
            start: None,
            sha256: Bytes::new(),
        });
    }
}

struct Receiver<'a> {
    peer: &'a BlockingStream<'a>,
    target: &'a Target<'a>,
    staging: &'a Staging,
}

impl Receiver<'_> {
    fn run(&self, items: &mut [Item], receipt: &mut Receipt) -> Result<(), Problem> {
        for (index, item) in (0..).zip(items.iter_mut()) {
            let Some(Kind::File(size)) = item.entry.kind else {
                continue;
            };
            item.start = self.start_of(&item.entry, size)?;
            if let Some(Start { length, sum, .. }) = &item.start {
                let sha256 = Bytes::copy_from_slice(sum.clone().finish().as_ref());
                self.peer.send(Part::Have(Have {
                    entry: index,
                    length: *length,
                    sha256,
                }))?;
            }
        }
        self.peer.send(Part::End(Empty {}))?;
        for item in items.iter_mut() {
            let Some(Kind::File(size)) = item.entry.kind else {
                continue;
            };
            let (sha256, sent_bytes) = self.gather(item, size)?;
            receipt.sent_bytes += sent_bytes;
            if item.entry.path.is_empty() {
                receipt.sha256 = sha256.clone();
            }
            item.sha256 = sha256;
        }
        self.peer.stream().check()?;
        self.join_hard_links(items)
    }

    /// Only new files are joined. One that replaces another keeps that one's owner and attributes.
    fn join_hard_links(&self, items: &[Item]) -> Result<(), Problem> {
        let is_new_file =
            |item: &Item| item.due && !item.sha256.is_empty() && self.target.is_new(&item.entry);
        for (index, item) in items.iter().enumerate() {
            if let Some(first) = item
                .entry
                .hard_link_to
                .and_then(|first| items[..index].get(usize::try_from(first).ok()?))
                && first.sha256 == item.sha256
                && is_new_file(first)
                && is_new_file(item)
            {
                hard_links::join(self.staging, &first.entry, &item.entry)
                    .map_err(|error| self.target.file_error(&item.entry, error))?;
            }
        }
        Ok(())
    }

    /// What an interrupted copy left of the file, or else the file that is in its place.
    fn start_of(&self, entry: &FileEntry, size: u64) -> Result<Option<Start>, Problem> {
        let (file, length, in_place) =
            if let Some((part, length)) = self.resumable_part(entry, size) {
                (part, length, false)
            } else if let Some(existing) = self.target.comparable(entry, size) {
                (existing, size, true)
            } else {
                return Ok(None);
            };
        Ok(self.peer.hash(&file, length)?.map(|sum| Start {
            length,
            sum,
            in_place,
        }))
    }

    /// A part that cannot be read is simply sent again.
    fn resumable_part(&self, entry: &FileEntry, size: u64) -> Option<(File, u64)> {
        let part = self.staging.open_part(&entry.path, false).ok()?;
        let metadata = part.metadata().ok()?;
        // Adding to a part that an earlier copy has linked would change another file too.
        if metadata.nlink() != 1 || !(1..=size).contains(&metadata.len()) {
            return None;
        }
        Some((part, metadata.len()))
    }

    /// Returns the file's checksum, and how much of it had to be sent.
    fn gather(&self, item: &mut Item, size: u64) -> Result<(Bytes, u64), Problem> {
        let entry = &item.entry;
        let Part::Begin(offset) = self.peer.take()? else {
            return Err(protocol_error());
        };
        let failed = |error| self.target.file_error(entry, error);
        let (mut sum, in_place) = match item.start.take() {
            Some(start) if start.length == offset => (start.sum, start.in_place),
            _ if offset == 0 => (Context::new(&SHA256), false),
            _ => return Err(protocol_error()),
        };
        if !in_place {
            self.target.check_replacing(entry)?;
        }
        self.peer.advance(offset);
        let part = if in_place {
            None
        } else {
            Some(
                self.staging
                    .open_part(&entry.path, offset == 0)
                    .map_err(failed)?,
            )
        };
        if let Some(part) = &part {
            self.fill(entry, part, &mut sum, offset..size)?;
        }
        let Part::Sha256(sha256) = self.peer.take()? else {
            return Err(protocol_error());
        };
        if sum.finish().as_ref() != sha256 {
            let why = "a file arrived with the wrong checksum, so nothing was replaced; try again";
            return Err(Problem::new(ErrorCode::BadChecksum, why));
        }
        if let Some(part) = part {
            self.target.set_metadata(entry, &part).map_err(failed)?;
        }
        item.due = !in_place;
        Ok((sha256, size - offset))
    }

    fn fill(
        &self,
        entry: &FileEntry,
        mut part: &File,
        sum: &mut Context,
        range: std::ops::Range<u64>,
    ) -> Result<(), Problem> {
        let mut offset = range.start;
        while offset < range.end {
            let bytes = match self.peer.take()? {
                Part::Bytes(bytes) if bytes.len() as u64 <= range.end - offset => bytes,
                _ => return Err(protocol_error()),
            };
            sum.update(&bytes);
            part.write_all(&bytes)
                .map_err(|error| self.target.file_error(entry, error))?;
            self.peer.advance(bytes.len() as u64);
            let before = offset;
            offset += bytes.len() as u64;
            if before / WRITE_BACK_BYTES < offset / WRITE_BACK_BYTES {
                // This also keeps a large copy from pushing a server's own files out of memory. It
                // is only advice, so a failure costs only time.
                let _ = posix_fadvise(part, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
            }
        }
        Ok(())
    }
}
