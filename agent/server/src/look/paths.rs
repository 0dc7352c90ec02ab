//! Files and folders.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use drover_ops::operations::look::Look;
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};

use crate::{
    files,
    files::{PathState, PinnedPath, Shape, Stamp, private, public, secret},
    task::Task,
};

const MAX_FILE_BYTES: usize = 256 << 10;
const MAX_LISTED: usize = 500;
/// The format ends with the year 9999.
const LAST_SECOND: i64 = 253_402_300_799;

fn find(task: &Task, asked: &Path, noun: &str) -> Result<(PinnedPath, PathState), Problem> {
    private::check_route(task, asked)?;
    let place = PinnedPath::resolve(asked, true)?;
    files::refuse_own_data(task, &place.path)?;
    if noun == "file"
        && [asked, &place.path]
            .into_iter()
            .any(secret::has_secret_name)
    {
        return Err(secret_refusal(asked));
    }
    let check_mode = |found: &PathState| {
        let is_allowed = task.may_read_private() || public::can_read(&place, found);
        if is_allowed {
            Ok(())
        } else {
            Err(private::refusal(asked.display()))
        }
    };
    // The first check keeps a private file from being read at all. The second is of the file that
    // was really opened.
    check_mode(&public::peek(&place))?;
    let found = place.find(MAX_FILE_BYTES)?;
    check_mode(&found)?;
    match &found.stamp.shape {
        Shape::Absent => Err(Problem::new(
            ErrorCode::NotFound,
            format!("there is no {noun} {}", asked.display()),
        )),
        shape if shape.noun() != noun => Err(Problem::invalid(format!(
            "{} is a {}, not a {noun}",
            asked.display(),
            shape.noun()
        ))),
        _ => Ok((place, found)),
    }
}

pub(super) fn refuse_hard_links(asked: &Path, file: &Metadata) -> Result<(), Problem> {
    if file.nlink() <= 1 {
        return Ok(());
    }
    let why = format!(
        "{} has hard links, whose names may mark it as secret; only a command can read it",
        asked.display()
    );
    Err(Problem::new(ErrorCode::SecretFile, why))
}

pub(super) fn secret_refusal(path: &Path) -> Problem {
    Problem::new(
        ErrorCode::SecretFile,
        format!(
            "{} holds secrets, so it is not shown; only a command can read it",
            path.display()
        ),
    )
}

pub(super) fn file(task: &Task, asked: &Path) -> Result<Value, Problem> {
    let (place, found) = find(task, asked, "file")?;
    if files::is_secret(task, asked, &place, &found) {
        return Err(secret_refusal(asked));
    }
    if let Some(file) = &found.metadata {
        refuse_hard_links(asked, file)?;
    }
    if !files::is_text(&found.content) {
        return Err(Problem::new(
            ErrorCode::NotText,
            format!(
                "{} is not text; fetch it with `drover run --raw -- cat`",
                asked.display()
            ),
        ));
    }
    Ok(json!({
        "path": place.path.to_string_lossy(),
        "mode": format!("{:04o}", found.stamp.mode),
        "owner": found.stamp.owner(),
        "size_bytes": found.content.len(),
        "content": String::from_utf8_lossy(&found.content),
    }))
}

pub(super) fn folder(task: &Task, asked: &Path, look: &Look) -> Result<Value, Problem> {
    let (place, _) = find(task, asked, "folder")?;
    let (_held, entries) = place
        .entries()
        .map_err(|error| files::io_problem("list", asked, error))?;
    let part = look.name.as_deref().unwrap_or_default().to_lowercase();
    let skip = look.skip.unwrap_or_default() as usize;
    // Only the entries up to the end of this page are held, since a folder can have millions.
    let mut first = BTreeMap::new();
    let mut count = 0;
    for entry in entries.flatten() {
        if !entry
            .file_name()
            .to_string_lossy()
            .to_lowercase()
            .contains(&part)
        {
            continue;
        }
        count += 1;
        first.insert(entry.file_name(), entry);
        if first.len() > skip + MAX_LISTED {
            first.pop_last();
        }
    }
    let rows = first.values().skip(skip).filter_map(|entry| {
        let mut row = describe(
            &entry.file_name().to_string_lossy(),
            &entry.metadata().ok()?,
        );
        row["target"] = std::fs::read_link(entry.path())
            .ok()
            .map(|target| target.to_string_lossy().into_owned())
            .into();
        Some(row)
    });
    let rows: Vec<Value> = rows.collect();
    Ok(json!({"path": place.path.to_string_lossy(), "entries": rows, "count": count}))
}

fn describe(name: &str, entry: &Metadata) -> Value {
    let kinds = [
        (entry.is_file(), "file"),
        (entry.is_dir(), "folder"),
        (entry.is_symlink(), "link"),
    ];
    let modified = UNIX_EPOCH + Duration::from_secs(entry.mtime().clamp(0, LAST_SECOND) as u64);
    json!({
        "name": name,
        "type": kinds.iter().find(|(is, _)| *is).map_or("special", |(_, kind)| kind),
        "mode": format!("{:04o}", entry.mode() & 0o7777),
        "owner": Stamp { uid: entry.uid(), gid: entry.gid(), ..Stamp::default() }.owner(),
        "size_bytes": entry.is_file().then_some(entry.len()),
        "modified": humantime::format_rfc3339_seconds(modified).to_string(),
    })
}
