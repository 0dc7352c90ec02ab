//! The TOML file of a role.

use std::{fmt::Write, fs::File, io::Read, path::Path};

use clap::{Arg, Command};
use drover_proto::v1::Problem;
use toml::de::{DeTable, DeValue};

use super::{Setting, checked, flags, is_list, is_switch, key};

const VERSION: &str = "1";
const MAX_BYTES: u64 = 256 << 10;
const WIDTH: usize = 110;

pub(super) fn read<'a>(
    role: &str,
    command: &'a Command,
    path: &Path,
) -> Result<Vec<Setting<'a>>, Problem> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 <= MAX_BYTES => {}
        Ok(_) => {
            return Err(Problem::invalid(format!(
                "{} has more than 256 KiB; is it the right file?",
                path.display()
            )));
        }
        Err(error) => {
            return Err(Problem::invalid(format!(
                "cannot read {}: {error}; it must be UTF-8 text that this user may read",
                path.display()
            )));
        }
    }
    let wrong = |at: usize, why: String| {
        let line = text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
        Problem::invalid(format!("{}, line {line}: {why}", path.display()))
    };
    let table = DeTable::parse(&text).map_err(|error| {
        wrong(
            error.span().map_or(0, |span| span.start),
            format!(
                "{}; write each setting like name = \"value\"",
                error.message()
            ),
        )
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    let mut settings: Vec<Setting<'_>> = Vec::new();
    for (name, value) in entries {
        let at = name.span().start;
        let name = name.get_ref().to_lowercase().replace('-', "_");
        if name == "version" {
            let is_known = scalar(value.get_ref()).is_some_and(|version| version == VERSION);
            is_known.then_some(()).ok_or_else(|| {
                wrong(
                    at,
                    format!("this Drover reads only version {VERSION}; upgrade it"),
                )
            })?;
            continue;
        }
        let unknown = || {
            wrong(
                at,
                format!("there is no setting `{name:.60}`; `drover config {role}` lists them"),
            )
        };
        let flag = flags(command)
            .find(|flag| key(flag) == name)
            .ok_or_else(unknown)?;
        if settings.iter().any(|(earlier, _)| *earlier == flag) {
            return Err(wrong(at, format!("`{name}` is set twice; keep one")));
        }
        let values = values(flag, value.get_ref(), path)
            .map_err(|why| wrong(at, format!("{name}: {why}")))?;
        settings.push((flag, values));
    }
    Ok(settings)
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .ok()
            .map(|it| it.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

/// A path counts from the file's own folder.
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
    let placed = |text: String| {
        if is_path && !text.is_empty() {
            file.with_file_name(text).to_string_lossy().into_owned()
        } else {
            text
        }
    };
    texts
        .ok_or_else(|| format!("write it like {}", example(flag)))?
        .into_iter()
        .map(|text| checked(flag, &placed(text)))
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
        .and_then(|it| it.to_str())
        .unwrap_or(placeholder(flag));
    match () {
        () if is_switch(flag) => format!("{} = false", key(flag)),
        () if is_list(flag) => format!("{} = [{value:?}]", key(flag)),
        () if value.parse::<u64>().is_ok() => format!("{} = {value}", key(flag)),
        () => format!("{} = {value:?}", key(flag)),
    }
}

/// Every setting with its help, commented out.
pub fn template(role: &str, command: &Command) -> String {
    let mut text = format!(
        "# Settings of Drover's {role}. Each is also a flag and a variable, which override this \
         file: some_name is\n# --some-name and DROVER_SOME_NAME. A value in capitals stands for \
         yours; any other is the default.\n# They are read at the start.\nversion = {VERSION}\n"
    );
    let mut heading = None;
    for flag in flags(command) {
        if let Some(new) = flag
            .get_help_heading()
            .filter(|new| heading.replace(*new) != Some(*new))
        {
            let _ = write!(text, "\n# ---- {new}\n");
        }
        let mut line = "\n#".to_owned();
        for word in flag
            .get_help()
            .map(ToString::to_string)
            .unwrap_or_default()
            .split_whitespace()
        {
            if line.len() + word.len() > WIDTH {
                text += &std::mem::replace(&mut line, "\n#".to_owned());
            }
            line = format!("{line} {word}");
        }
        let _ = write!(text, "{line}\n#{}\n", example(flag));
    }
    text
}
