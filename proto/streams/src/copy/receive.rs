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
    Destination, Line, Naming, Rules, hard_links,
    names::{Names, check_requested, path_of, stays_inside},
    staging::Staging,
    target::Target,
    trouble,
};
use crate::out_of_turn;

const MAX_REASONS: usize = 20;
const MAX_REASON_CHARS: usize = 400;
/// The disk is set to work this often, so that the last sync has little left to wait for.
const WRITE_BACK_BYTES: u64 = 8 << 20;

struct Item {
    entry: FileEntry,
    /// It is to be made or replaced.
    due: bool,
    start: Option<Start>,
    /// Set once a file has been gathered.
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
    line: &Line<'_>,
    destination: &Destination,
    rules: &dyn Rules,
) -> Result<Receipt, Problem> {
    let received = receive_all(line, destination, rules);
    line.tether
        .push(received.clone().map_or_else(Part::Failure, Part::Receipt));
    received
}

fn receive_all(
    line: &Line<'_>,
    destination: &Destination,
    rules: &dyn Rules,
) -> Result<Receipt, Problem> {
    let target = Target::find(destination, rules)?;
    let mut receipt = Receipt {
        path: target.real.to_string_lossy().into_owned(),
        ..Receipt::default()
    };
    let mut items = hear_list(line, &target, &destination.naming, rules, &mut receipt)?;
    line.progress
        .total
        .fetch_add(receipt.bytes, Ordering::Relaxed);
    let site = target
        .site()
        .map_err(|error| trouble("write", &target.real, error))?;
    let staging = Staging::claim(&site, &target.real, line.tether)?;
    let gathering = Gathering {
        line,
        target: &target,
        staging: &staging,
    };
    let done = staging
        .yielding(line.tether, || gathering.run(&mut items, &mut receipt))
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
        // What has arrived is kept for the next try, unless it fills the disk, cannot be believed
        // or is unwanted.
        Err(problem)
            if ![
                ErrorCode::DiskFull,
                ErrorCode::BadChecksum,
                ErrorCode::Abandoned,
                ErrorCode::Exists,
            ]
            .contains(&problem.code()) =>
        {
            staging.remove_if_empty()
        }
        _ => staging.remove(),
    }
    done
}

/// Everything is judged before anything is written.
fn hear_list(
    line: &Line<'_>,
    target: &Target<'_>,
    naming: &Naming,
    rules: &dyn Rules,
    receipt: &mut Receipt,
) -> Result<Vec<Item>, Problem> {
    let (mut names, mut items) = (Names::default(), Vec::new());
    loop {
        let entry = match line.take()? {
            Part::Entry(entry) => entry,
            Part::End(_) if !items.is_empty() => return Ok(items),
            _ => return Err(out_of_turn()),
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
            (receipt.files, receipt.bytes) =
                (receipt.files + 1, receipt.bytes.saturating_add(size));
        }
        let due = left_out.is_none() && target.is_due(&entry)?;
        receipt.left_out += u64::from(left_out.is_some());
        let reason = left_out.filter(|_| receipt.reasons.len() < MAX_REASONS);
        receipt
            .reasons
            .extend(reason.map(|why| why.chars().take(MAX_REASON_CHARS).collect()));
        items.push(Item {
            entry,
            due,
            start: None,
            sha256: Bytes::new(),
        });
    }
}

struct Gathering<'a> {
    line: &'a Line<'a>,
    target: &'a Target<'a>,
    staging: &'a Staging,
}

impl Gathering<'_> {
    fn run(&self, items: &mut [Item], receipt: &mut Receipt) -> Result<(), Problem> {
        for (index, item) in (0..).zip(items.iter_mut()) {
            let Some(Kind::File(size)) = item.entry.kind else {
                continue;
            };
            item.start = self.start_of(&item.entry, size)?;
            if let Some(Start { length, sum, .. }) = &item.start {
                let sha256 = Bytes::copy_from_slice(sum.clone().finish().as_ref());
                self.line.send(Part::Have(Have {
                    entry: index,
                    length: *length,
                    sha256,
                }))?;
            }
        }
        self.line.send(Part::End(Empty {}))?;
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
        self.line.tether.check()?;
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
                    .map_err(|error| self.target.trouble(&item.entry, error))?;
            }
        }
        Ok(())
    }

    fn start_of(&self, entry: &FileEntry, size: u64) -> Result<Option<Start>, Problem> {
        let part = self
            .staging
            .open_part(&entry.path, false)
            .ok()
            .and_then(|part| {
                // Adding to a part that an earlier copy has linked would change another file too.
                let length = part
                    .metadata()
                    .ok()
                    .filter(|metadata| metadata.nlink() == 1)?
                    .len();
                (1..=size)
                    .contains(&length)
                    .then_some((part, length, false))
            });
        let Some((file, length, in_place)) =
            part.or_else(|| Some((self.target.comparable(entry, size)?, size, true)))
        else {
            return Ok(None);
        };
        Ok(self.line.hash(&file, length)?.map(|sum| Start {
            length,
            sum,
            in_place,
        }))
    }

    /// Returns the file's checksum, and how much of it had to be sent.
    fn gather(&self, item: &mut Item, size: u64) -> Result<(Bytes, u64), Problem> {
        let (entry, Part::Begin(offset)) = (&item.entry, self.line.take()?) else {
            return Err(out_of_turn());
        };
        let failed = |error| self.target.trouble(entry, error);
        let (mut sum, in_place) = match item.start.take() {
            Some(start) if start.length == offset => (start.sum, start.in_place),
            _ if offset == 0 => (Context::new(&SHA256), false),
            _ => return Err(out_of_turn()),
        };
        if !in_place {
            self.target.check_replacing(entry)?;
        }
        self.line.advance(offset);
        let part = (!in_place)
            .then(|| self.staging.open_part(&entry.path, offset == 0))
            .transpose()
            .map_err(failed)?;
        if let Some(part) = &part {
            self.fill(entry, part, &mut sum, offset..size)?;
        }
        let Part::Sha256(sha256) = self.line.take()? else {
            return Err(out_of_turn());
        };
        if sum.finish().as_ref() != sha256 {
            let why = "a file arrived with the wrong checksum, so nothing was replaced; try again";
            return Err(Problem::new(ErrorCode::BadChecksum, why));
        }
        part.map_or(Ok(()), |part| self.target.dress(entry, &part))
            .map_err(failed)?;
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
            let bytes = match self.line.take()? {
                Part::Bytes(bytes) if bytes.len() as u64 <= range.end - offset => bytes,
                _ => return Err(out_of_turn()),
            };
            sum.update(&bytes);
            part.write_all(&bytes)
                .map_err(|error| self.target.trouble(entry, error))?;
            self.line.advance(bytes.len() as u64);
            let before = offset;
            offset += bytes.len() as u64;
            if before / WRITE_BACK_BYTES < offset / WRITE_BACK_BYTES {
                // It also keeps a large copy from pushing a server's own files out of memory.
                let _ = posix_fadvise(part, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
            }
        }
        Ok(())
    }
}
