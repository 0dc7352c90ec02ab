//! The journal on disk: two files of reserved space, written in turn.
//!
//! A file holds a header, a snapshot, and the records appended since. When it fills, a new
//! snapshot goes into the other file. Nothing is created, renamed or grown for that, so the
//! journal works on a full disk, and a sync has no metadata to write.
//!
//! ```text
//! header  "drover-journal\n\0" | version u32 | generation u64 | salt u32 | snapshot records u32 | CRC-32
//! record  length u32 | CRC-32, seeded with the salt | protobuf
//! ```
//!
//! Numbers are big-endian. The salt keeps what an earlier generation left in the file from being
//! read.
//!
//! Reading ends at the first record that is not whole. Whether anything was lost there,
//! [`position`] decides.

mod mode_markers;
mod position;
mod record;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use bytes::{Buf, BufMut};
use drover_host::private_file;
use drover_proto::ids;
use position::{Condition, Position, Witnesses};
use prost::Message;
pub use record::{Accepted, Mode, Opened, Record};

const MAGIC: &[u8; 16] = b"drover-journal\n\0";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 40;
/// A record's length and its checksum.
const RECORD_PREFIX_BYTES: usize = 8;
/// Each file holds at least this much space.
const RESERVE_BYTES: u64 = 1 << 20;

pub struct Journal {
    files: [File; 2],
    /// The newest generation on disk. It lives in the file of its parity.
    generation: u64,
    /// This is where appending goes on. It is `None` if only a new snapshot is safe.
    tail: Option<Tail>,
    witnesses: Witnesses,
    dir: PathBuf,
}

struct Tail {
    position: Position,
    limit: u64,
}

/// What one file holds.
#[derive(Default)]
struct Generation {
    position: Position,
    records: Vec<Record>,
}

impl Journal {
    /// Returns what the journal holds, less the claims that it can no longer back. The first write
    /// must be a snapshot.
    pub fn open(dir: &Path) -> io::Result<(Self, Vec<Record>)> {
        let (journal, records, condition) = Self::read(dir, Witnesses::open(dir))?;
        let damage = match condition {
            Condition::Whole | Condition::Unproven => None,
            Condition::Damaged => {
                Some("is damaged, and its later records are lost; check the disk")
            }
            Condition::PutBack => Some("is damaged, or was put back to an earlier state"),
        };
        if let Some(damage) = damage {
            tracing::error!(
                "the journal in {} {damage}. Work that it has no record of is uncertain",
                dir.display()
            );
        }
        let mut records = believable(records, condition);
        if let Some(marked) = mode_markers::read(dir) {
            records.push(Record::Mode(
                i32::from(marked).max(mode_in(&records).into()),
            ));
        }
        Ok((journal, records))
    }

    fn read(dir: &Path, witnesses: Witnesses) -> io::Result<(Self, Vec<Record>, Condition)> {
        let files = [
            private_file::open(&dir.join("journal.0"))?,
            private_file::open(&dir.join("journal.1"))?,
        ];
        let mut newest: Option<Generation> = None;
        for file in &files {
            if let Some(found) = read_generation(file)?
                && newest
                    .as_ref()
                    .is_none_or(|it| found.position.generation >= it.position.generation)
            {
                newest = Some(found);
            }
            reserve(file, dir)?;
        }
        if newest.is_none() && !(is_blank(&files[0])? && is_blank(&files[1])?) {
            return Err(io::Error::other(
                "it is damaged; move journal.0 and journal.1 away to start a new one",
            ));
        }
        let Generation { position, records } = newest.unwrap_or_default();
        let condition = witnesses.judge(position);
        Ok((
            Self {
                files,
                generation: position.generation,
                tail: None,
                witnesses,
                dir: dir.to_owned(),
            },
            records,
            condition,
        ))
    }

    /// A number that a copy of the journal does not share.
    pub fn place(&self) -> io::Result<u64> {
        let metadata = self.files[0].metadata()?;
        let digest =
            ids::sha256(format!("{} {:?}", metadata.ino(), metadata.created().ok()).as_bytes());
        Ok(digest.as_slice().get_u64())
    }

    /// Adds records, which survive the process at once and a power cut after [`Self::sync`].
    /// False means that they were not added, and a snapshot must be written in their stead.
    pub fn append(&mut self, records: &[Record]) -> bool {
        let Some(mut tail) = self.tail.take() else {
            return false;
        };
        let bytes = encode(records, tail.position.salt);
        let at = tail.position.end;
        tail.position.end += bytes.len() as u64;
        if tail.position.end <= tail.limit
            && self.file(self.generation).write_all_at(&bytes, at).is_ok()
        {
            self.witnesses.note_written(tail.position);
            self.tail = Some(tail);
        }
        self.tail.is_some()
    }

    pub fn sync(&mut self) -> io::Result<()> {
        // After a failed sync the kernel may have dropped the pages, and would not say so again.
        if let Err(error) = self.file(self.generation).sync_data() {
            self.tail = None;
            return Err(error);
        }
        if let Some(tail) = &self.tail {
            self.witnesses.note_synced(tail.position);
        }
        Ok(())
    }

    /// Writes a snapshot into each file, so that damage to one cannot take back the owner's Pause
    /// or Stop.
    pub fn write_snapshot_twice(&mut self, records: &[Record]) -> io::Result<()> {
        self.write_snapshot(records)?;
        self.write_snapshot(records)?;
        mode_markers::write(&self.dir, mode_in(records))
    }

    /// Durably replaces all that the journal holds.
    pub fn write_snapshot(&mut self, records: &[Record]) -> io::Result<()> {
        self.tail = None;
        let generation = self.generation + 1;
        let salt = u32::from_be_bytes(ids::random());
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32(VERSION);
        bytes.put_u64(generation);
        bytes.put_u32(salt);
        bytes.put_u32(records.len() as u32);
        bytes.put_u32(crc32fast::hash(&bytes));
        bytes.extend(encode(records, salt));

        let file = self.file(generation);
        let end = bytes.len() as u64;
        file.write_all_at(&bytes, 0)?;
        file.set_len(end.max(RESERVE_BYTES))?;
        file.sync_data()?;
        self.generation = generation;
        let position = Position {
            generation,
            salt,
            end,
        };
        self.witnesses.note_written(position);
        self.witnesses.note_synced(position);
        self.tail = Some(Tail {
            position,
            limit: RESERVE_BYTES.max(2 * end),
        });
        Ok(())
    }

    fn file(&self, generation: u64) -> &File {
        &self.files[(generation % 2) as usize]
    }
}

fn mode_in(records: &[Record]) -> Mode {
    let last = records.iter().rev().find_map(|record| match record {
        Record::Mode(mode) => Some(Mode::try_from(*mode).unwrap_or(Mode::Stopped)),
        _ => None,
    });
    last.unwrap_or(Mode::Active)
}

/// `Opened` claims that the journal has every attempt of that process, and `RelayMark` that the
/// relay has said nothing later. Neither holds for a journal that may have lost records.
fn believable(mut records: Vec<Record>, condition: Condition) -> Vec<Record> {
    records.retain(|record| match record {
        Record::Opened(_) => condition == Condition::Whole,
        Record::RelayMark(_) => matches!(condition, Condition::Whole | Condition::Unproven),
        _ => true,
    });
    records
}

fn checksum(salt: u32, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(payload);
    hasher.finalize()
}

fn encode(records: &[Record], salt: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        let mut payload = Vec::new();
        if let Record::RelayMark(_) = record {
            // An upgrade may fall back to an agent that stops reading at a kind of record that it
            // does not know. That one sees only this empty acknowledgement. For this agent the
            // later field of the two wins.
            Record::Acknowledged(Default::default()).encode(&mut payload);
        }
        record.encode(&mut payload);
        bytes.put_u32(payload.len() as u32);
        bytes.put_u32(checksum(salt, &payload));
        bytes.extend(payload);
    }
    bytes
}

/// Returns `None` if the file's header or snapshot is incomplete.
///
/// Most of a file is unused reserve, so it is read record by record. A buffer for all of it would
/// stay in the heap of an idle agent.
fn read_generation(file: &File) -> io::Result<Option<Generation>> {
    let length = file.metadata()?.len();
    if length < HEADER_BYTES as u64 {
        return Ok(None);
    }
    let mut reader = BufReader::new(file);
    let mut header = [0; HEADER_BYTES];
    reader.read_exact(&mut header)?;
    let Some(mut fields) = header.strip_prefix(MAGIC) else {
        return Ok(None);
    };
    if fields.get_u32() > VERSION {
        return Err(io::Error::other(
            "a newer version of Drover wrote it; upgrade this agent",
        ));
    }
    let generation = fields.get_u64();
    let salt = fields.get_u32();
    let in_snapshot = fields.get_u32();
    if fields.get_u32() != crc32fast::hash(&header[..HEADER_BYTES - 4]) {
        return Ok(None);
    }
    let mut position = Position {
        generation,
        salt,
        end: HEADER_BYTES as u64,
    };
    let mut records = Vec::new();
    while let Some((record, taken)) = read_record(&mut reader, length - position.end, salt)? {
        records.push(record);
        position.end += taken;
    }
    Ok((records.len() >= in_snapshot as usize).then_some(Generation { position, records }))
}

/// Returns the record and the bytes that it took, or `None` if what follows is not a whole record.
/// `left` is how much the file has from here on.
fn read_record(reader: &mut impl Read, left: u64, salt: u32) -> io::Result<Option<(Record, u64)>> {
    let mut prefix = [0; RECORD_PREFIX_BYTES];
    if left < prefix.len() as u64 {
        return Ok(None);
    }
    reader.read_exact(&mut prefix)?;
    let mut fields = prefix.as_slice();
    let length = fields.get_u32();
    let expected = fields.get_u32();
    let taken = prefix.len() as u64 + u64::from(length);
    if taken > left {
        return Ok(None);
    }
    let mut payload = vec![0; length as usize];
    reader.read_exact(&mut payload)?;
    if checksum(salt, &payload) != expected {
        return Ok(None);
    }
    match record::Envelope::decode(payload.as_slice()) {
        Ok(envelope) => Ok(envelope.record.map(|record| (record, taken))),
        // Reading ends here, as at a torn record, and the witnesses decide what that means.
        Err(_) => Ok(None),
    }
}

/// Whether nothing was ever written to the file.
fn is_blank(mut file: &File) -> io::Result<bool> {
    file.rewind()?;
    let mut reader = BufReader::new(file);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        if chunk.iter().any(|&byte| byte != 0) {
            return Ok(false);
        }
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(true)
}

/// Fills a short file up with zeros, so that its space is held before the disk is full.
fn reserve(mut file: &File, dir: &Path) -> io::Result<()> {
    let length = file.seek(io::SeekFrom::End(0))?;
    if length < RESERVE_BYTES {
        io::copy(&mut io::repeat(0).take(RESERVE_BYTES - length), &mut file)?;
        file.sync_all()?;
        File::open(dir)?.sync_all()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
