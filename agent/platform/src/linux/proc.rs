//! Other processes, as `/proc` shows them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
};

use nix::unistd::{SysconfVar, sysconf};
use serde::Serialize;

use crate::users;

/// A longer file is not a PID file.
const MAX_PID_FILE_BYTES: u64 = 4096;

/// It has no command line, since those often hold secrets.
#[derive(Serialize)]
pub struct Process {
    pid: u32,
    user: String,
    pub name: String,
    state: String,
    memory_bytes: u64,
    cpu_seconds: u64,
}

/// The part of `/proc/PID/stat` that is needed here.
#[derive(Debug, PartialEq)]
struct Stat {
    name: String,
    state: String,
    parent: u32,
    cpu_ticks: u64,
    resident_pages: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        Self::parse(&read_text(format!("/proc/{pid}/stat")))
    }

    /// The text reads `PID (NAME) STATE PARENT …`, and the name may hold any bytes.
    fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_once(" (")?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // Fields are numbered as in proc(5), where the state is the third.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.to_owned(),
            state: fields[0].to_owned(),
            parent: number(4)?.try_into().ok()?,
            cpu_ticks: number(14)? + number(15)?,
            resident_pages: number(24)?,
        })
    }
}

/// A file that cannot be read counts as empty, since a process may end at any moment.
pub(crate) fn read_text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn setting(variable: SysconfVar) -> u64 {
    sysconf(variable).ok().flatten().unwrap_or(0) as u64
}

pub(crate) fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn name_of(pid: u32) -> String {
    read_text(format!("/proc/{pid}/comm")).trim_end().to_owned()
}

/// As [`name_of`], but tells a process that has ended from one with an empty name.
pub(crate) fn name_if_alive(pid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.trim_ascii()).into_owned())
}

/// Returns the process that a PID file names, if it lives.
pub fn named_in(file: &Path) -> Option<u32> {
    let metadata = fs::metadata(file).ok()?;
    if !metadata.is_file() || metadata.len() >= MAX_PID_FILE_BYTES {
        return None;
    }
    let pid: u32 = read_text(file).lines().next()?.trim().parse().ok()?;
    Path::new(&format!("/proc/{pid}")).exists().then_some(pid)
}

/// Lists the children that have not ended.
pub fn children_of(parent: u32) -> BTreeSet<u32> {
    let is_child =
        |pid: &u32| Stat::of(*pid).is_some_and(|stat| stat.state != "Z" && stat.parent == parent);
    pids().filter(is_child).collect()
}

/// Parents come first, so that a shell does not run on for a line after its child has been ended.
pub(crate) fn descendants_of(ancestor: u32) -> Vec<u32> {
    let mut children: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for pid in pids() {
        if let Some(stat) = Stat::of(pid) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&ancestor).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}

/// Lists every process, the largest first.
pub fn processes() -> Vec<Process> {
    let page_bytes = setting(SysconfVar::PAGE_SIZE);
    let ticks_per_second = setting(SysconfVar::CLK_TCK).max(1);
    let mut user_names = BTreeMap::new();
    let mut processes = Vec::new();
    for pid in pids() {
        let Some(stat) = Stat::of(pid) else { continue };
        let Ok(folder) = fs::metadata(format!("/proc/{pid}")) else {
            continue;
        };
        let user = user_names
            .entry(folder.uid())
            .or_insert_with(|| users::user_name(folder.uid()));
        processes.push(Process {
            pid,
            user: user.clone(),
            name: stat.name,
            state: stat.state,
            memory_bytes: stat.resident_pages * page_bytes,
            cpu_seconds: stat.cpu_ticks / ticks_per_second,
        });
    }
    processes.sort_by_key(|process| std::cmp::Reverse(process.memory_bytes));
    processes
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_process_cannot_choose_its_parent_by_its_name() {
        let text = "7 (a) Z 1 (b) S 42 7 7 0 -1 0 0 0 0 0 30 12 0 0 20 0 1 0 99 4096 5 0";
        let expected = Stat {
            name: "a) Z 1 (b".to_owned(),
            state: "S".to_owned(),
            parent: 42,
            cpu_ticks: 42,
            resident_pages: 5,
        };
        assert_eq!(Stat::parse(text), Some(expected));
        assert_eq!(Stat::parse(""), None);
    }
}
