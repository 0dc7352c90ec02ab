//! The TOML file of a role.

use std::{fs::File, io::Read, path::Path};

use clap::{Arg, Command};
use drover_proto::v1::Problem;
use toml::de::{DeTable, DeValue};

use super::{Setting, check_value, flags, is_list, is_switch, key};

const VERSION: &str = "1";
const MAX_BYTES: u64 = 256 << 10;
const WIDTH: usize = 110;

pub(super) fn read<'a>(
    role: &str,
    command: &'a Command,
    path: &Path,
) -> Result<Vec<Setting<'a>>, Problem> {
    let text = read_text(path)?;
    let error_at = |offset: usize, why: String| {
        let line = text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        Problem::invalid(format!("{}, line {line}: {why}", path.display()))
    };
    let table = DeTable::parse(&text).map_err(|error| {
        let why = format!(
            "{}; write each setting like name = \"value\"",
            error.message()
        );
        error_at(error.span().map_or(0, |span| span.start), why)
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    let mut settings: Vec<Setting<'_>> = Vec::new();
    for (name, value) in entries {
        let offset = name.span().start;
        let name = name.get_ref().to_lowercase().replace('-', "_");
        if name == "version" {
            if scalar(value.get_ref()).as_deref() != Some(VERSION) {
                let why = format!("this Drover reads only version {VERSION}; upgrade it");
                return Err(error_at(offset, why));
            }
            continue;
        }
        let Some(flag) = flags(command).find(|flag| key(flag) == name) else {
            let why =
                format!("there is no setting `{name:.60}`; `drover config {role}` lists them");
            return Err(error_at(offset, why));
        };
        if settings.iter().any(|earlier| earlier.flag == flag) {
            return Err(error_at(offset, format!("`{name}` is set twice; keep one")));
        }
        let values = values(flag, value.get_ref(), path)
            .map_err(|why| error_at(offset, format!("{name}: {why}")))?;
        settings.push(Setting { flag, values });
    }
    Ok(settings)
}

fn read_text(path: &Path) -> Result<String, Problem> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 <= MAX_BYTES => Ok(text),
        Ok(_) => Err(Problem::invalid(format!(
            "{} has more than 256 KiB; is it the right file?",
            path.display()
        ))),
        Err(error) => Err(Problem::invalid(format!(
            "cannot read {}: {error}; it must be UTF-8 text that this user may read",
            path.display()
        ))),
    }
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .ok()
            .map(|value| value.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

/// A relative path starts at the file's own folder.
fn values(flag: &Arg, value: &DeValue<'_>, file: &Path) -> Result<Vec<String>, String> {
    let texts: Option<Vec<String>> = match value {
        DeValue::Array(items) if is_list(flag) => {
            items.iter().map(|item| scalar(item.get_ref())).collect()
        }
        DeValue::Table(pairs) if is_list(flag) && placeholder(flag) == "K=V" => pairs
            .iter()
            .map(|(name, value)| Some(format!("{}={}", name.get_ref(), scalar(value.get_ref())?)))
            .collect(),
        one => scalar(one).map(|text| vec![text]),
    };
    let is_path = ["FILE", "DIR"].contains(&placeholder(flag));
    let resolve = |text: String| {
        if is_path && !text.is_empty() {
            file.with_file_name(text).to_string_lossy().into_owned()
        } else {
            text
        }
    };
    texts
        .ok_or_else(|| format!("write it like {}", example(flag)))?
        .into_iter()
        .map(|text| check_value(flag, &resolve(text)))
        .collect()
}

fn placeholder(flag: &Arg) -> &str {
    flag.get_value_names()
        .and_then(|names| names.first())
        .map_or("VALUE", |name| name.as_str())
}

fn example(flag: &Arg) -> String {
    let value = flag
        .get_default_values()
        .first()
        .and_then(|value| value.to_str())
        .unwrap_or(placeholder(flag));
    let key = key(flag);
    if is_switch(flag) {
        format!("{key} = false")
    } else if is_list(flag) {
        format!("{key} = [{value:?}]")
    } else if value.parse::<u64>().is_ok() {
        format!("{key} = {value}")
    } else {
        format!("{key} = {value:?}")
    }
}

/// Writes a file that has every setting with its help, commented out.
pub fn template(role: &str, command: &Command) -> String {
    let mut text = format!(
        "# Settings of Drover's {role}. Each is also a flag and a variable, which override this \
         file: some_name is\n# --some-name and DROVER_SOME_NAME. A value in capitals stands for \
         yours; any other is the default.\n# They are read at the start.\nversion = {VERSION}\n"
    );
    let mut heading = None;
    for flag in flags(command) {
        if let Some(new) = flag.get_help_heading()
            && heading != Some(new)
        {
            heading = Some(new);
            text += &format!("\n# ---- {new}\n");
        }
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        text += &format!("{}\n#{}\n", as_comment(&help), example(flag));
    }
    text
}

/// Fills comment lines with the words, and begins each line with a line break.
fn as_comment(words: &str) -> String {
    let mut full_lines = String::new();
    let mut line = "\n#".to_owned();
    for word in words.split_whitespace() {
        if line.len() + word.len() > WIDTH {
            full_lines += &std::mem::replace(&mut line, "\n#".to_owned());
        }
        line = format!("{line} {word}");
    }
    full_lines + &line
}
