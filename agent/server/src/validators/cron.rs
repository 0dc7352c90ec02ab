//! Why cron would pass over a file. It says so only in its log, and has no program that checks a
//! system table.

use std::{ops::RangeInclusive, path::Path};

use drover_platform::program::{Program, is_installed};

use crate::files::Stamp;

const SCRIPT_FOLDERS: &[&str] = &[
    "/etc/cron.hourly",
    "/etc/cron.daily",
    "/etc/cron.weekly",
    "/etc/cron.monthly",
    "/etc/cron.yearly",
];
const NICKNAMES: &[&str] = &[
    "@reboot",
    "@yearly",
    "@annually",
    "@monthly",
    "@weekly",
    "@daily",
    "@midnight",
    "@hourly",
];
const MONTHS: &[&str] = &[
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const DAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Each is a time field's name, its numbers, and the words that it takes too.
const FIELDS: [(&str, RangeInclusive<u32>, &[&str]); 5] = [
    ("minute", 0..=59, &[]),
    ("hour", 0..=23, &[]),
    ("day of the month", 1..=31, &[]),
    ("month", 1..=12, MONTHS),
    ("day of the week", 0..=7, DAYS),
];

/// Other systems' cron, which is called `crond`, takes more kinds of name and of line.
fn is_debians() -> bool {
    is_installed("cron")
}

/// An error says what is wrong with the file, if it is one of cron's.
pub(crate) fn check(path: &Path, stamp: &Stamp, content: &[u8]) -> Result<(), String> {
    let (Some(folder), Some(name)) = (path.parent().and_then(Path::to_str), path.file_name())
    else {
        return Ok(());
    };
    let name = name.to_string_lossy();
    // Nobody expects a hidden file, such as `.placeholder`, to run.
    if name.starts_with('.') {
        return Ok(());
    }
    if SCRIPT_FOLDERS.contains(&folder) {
        check_name(&name)?;
        if stamp.mode & 0o111 == 0 {
            return Err("it is not executable, so give it mode 0755".to_owned());
        }
        if content
            .split(|byte| *byte == b'\n')
            .next()
            .is_some_and(|first| first.ends_with(b"\r"))
        {
            return Err("it has CRLF line ends, so it cannot be run".to_owned());
        }
    } else if folder == "/etc/cron.d" || path == Path::new("/etc/crontab") {
        check_name(&name)?;
        if stamp.uid != 0 || stamp.mode & 0o022 != 0 {
            return Err("it must be root's, and nobody else may be able to write to it".to_owned());
        }
        check_table(content, true)?;
    } else if folder == "/var/spool/cron/crontabs" && is_debians() {
        if stamp.mode != 0o600 || stamp.uid != 0 && user_id(&name) != Some(stamp.uid) {
            return Err(format!("it must have mode 0600 and the owner {name}"));
        }
        check_table(content, false)?;
    }
    Ok(())
}

fn check_name(name: &str) -> Result<(), String> {
    if is_debians()
        && !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    {
        return Err("its name may have only letters, digits, _ and -".to_owned());
    }
    Ok(())
}

/// An error never quotes the table, which may hold a secret.
fn check_table(content: &[u8], names_users: bool) -> Result<(), String> {
    if content.last().is_some_and(|last| *last != b'\n') {
        return Err("its last line does not end in a newline".to_owned());
    }
    if content.contains(&b'\r') {
        return Err("it has CRLF line ends".to_owned());
    }
    if is_debians() {
        for (index, line) in String::from_utf8_lossy(content).lines().enumerate() {
            check_line(line.trim(), names_users)
                .map_err(|why| format!("line {} {why}", index + 1))?;
        }
    }
    Ok(())
}

fn check_line(line: &str, names_user: bool) -> Result<(), String> {
    if line.is_empty() || line.starts_with('#') {
        return Ok(());
    }
    if let Some((name, value)) = line.split_once('=')
        && (name.starts_with(['"', '\'']) || !name.trim_end().contains([' ', '\t']))
    {
        return if value.is_empty() {
            Err("sets a variable to nothing, where cron wants \"\"".to_owned())
        } else {
            Ok(())
        };
    }
    let mut words = line.split_ascii_whitespace();
    if line.starts_with('@') {
        if !words.next().is_some_and(|word| NICKNAMES.contains(&word)) {
            return Err("has an unknown time after its @".to_owned());
        }
    } else {
        for (what, numbers, names) in &FIELDS {
            if !words
                .next()
                .is_some_and(|field| field.split(',').all(|part| is_range(part, numbers, names)))
            {
                return Err(format!("has no valid {what}"));
            }
        }
    }
    if names_user && words.next().and_then(user_id).is_none() {
        return Err("does not name a user of this node after its time".to_owned());
    }
    if words.next().is_none() {
        return Err("has no command".to_owned());
    }
    check_percent(line)
}

/// cron ends a command at its first bare %, and gives it the rest as input. After a + or inside
/// quotes, as in `date +%F`, that cannot be meant.
fn check_percent(line: &str) -> Result<(), String> {
    let bare = line.replace("\\\\", "").replace("\\%", "");
    let Some((command, _)) = bare.split_once('%') else {
        return Ok(());
    };
    if command.ends_with('+') || shlex::split(command).is_none() {
        return Err(
            "has a % at which cron would cut its command short, unless it is written \\%"
                .to_owned(),
        );
    }
    Ok(())
}

/// A range is written as `*`, `5`, `mon-fri` or `0-30/10`.
fn is_range(text: &str, numbers: &RangeInclusive<u32>, names: &[&str]) -> bool {
    let is_value = |word: &str| {
        word.parse().is_ok_and(|number| numbers.contains(&number))
            || names.contains(&word.to_lowercase().as_str())
    };
    let is_span = |span: &str| {
        span == "*"
            || span
                .split_once('-')
                .is_some_and(|(from, to)| is_value(from) && is_value(to))
    };
    match text.split_once('/') {
        Some((span, step)) => is_span(span) && step.parse::<u32>().is_ok_and(|step| step > 0),
        None => is_span(text) || is_value(text),
    }
}

/// `id` finds the users that cron finds, those of a directory service too.
fn user_id(name: &str) -> Option<u32> {
    Program::new("id", ["-u", "--", name])
        .output()
        .ok()?
        .trim()
        .parse()
        .ok()
}
