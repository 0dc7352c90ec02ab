//! The SHA-256 at the end of a backup. SQLite notices no flipped bit in a value, and ignores what
//! follows its last page.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

const TAG: &[u8] = b"drover-sha256:";
const TRAILER_BYTES: usize = TAG.len() + SHA256_OUTPUT_LEN;

#[derive(PartialEq)]
pub enum ChecksumVerdict {
    Holds,
    Differs,
    Absent,
}

fn trailer_for(mut file: &File, length: u64) -> io::Result<Vec<u8>> {
    file.rewind()?;
    let mut rest = file.take(length);
    let mut sum = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = rest.read(&mut buffer)? {
        sum.update(&buffer[..count]);
    }
    Ok([TAG, sum.finish().as_ref()].concat())
}

/// Leaves the file ready to be read from its start.
pub fn append(mut file: &File) -> io::Result<()> {
    let length = file.seek(SeekFrom::End(0))?;
    file.write_all_at(&trailer_for(file, length)?, length)?;
    file.rewind()
}

/// Checks it and cuts it off.
pub fn remove(file: &File) -> io::Result<ChecksumVerdict> {
    let Some(length) = file.metadata()?.len().checked_sub(TRAILER_BYTES as u64) else {
        return Ok(ChecksumVerdict::Absent);
    };
    let mut trailer = [0; TRAILER_BYTES];
    file.read_exact_at(&mut trailer, length)?;
    if !trailer.starts_with(TAG) {
        return Ok(ChecksumVerdict::Absent);
    }
    let holds = trailer[..] == trailer_for(file, length)?;
    file.set_len(length)?;
    Ok(if holds {
        ChecksumVerdict::Holds
    } else {
        ChecksumVerdict::Differs
    })
}
