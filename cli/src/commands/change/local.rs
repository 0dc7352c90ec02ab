//! Reads plans, and the files that changes write, from this machine.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

use drover_proto::{
    limits::{MAX_CHANGE_BYTES, MAX_FILE_BYTES},
    v1::Problem,
};
use drover_render::plan::Plan;

/// `-` is stdin.
fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        Err(io::Error::other(format!(
            "it is larger than {} MiB",
            limit >> 20
        )))
    } else {
        Ok(bytes)
    }
}

pub fn file(path: &Path) -> Result<Vec<u8>, String> {
    read_at_most(path, MAX_FILE_BYTES)
        .map_err(|error| format!("cannot use {}: {error}", path.display()))
}

pub fn plan(path: &Path) -> Result<Plan, Problem> {
    let bytes = read_at_most(path, MAX_CHANGE_BYTES).map_err(|error| {
        Problem::invalid(format!("cannot use the plan {}: {error}", path.display()))
    })?;
    Plan::read(&path.to_string_lossy(), &bytes, &|name| {
        file(&path.parent().unwrap_or(path).join(name)).map(Cow::Owned)
    })
}
