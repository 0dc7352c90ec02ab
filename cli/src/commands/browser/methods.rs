//! A method and its parameters, as they are typed.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use clap::{Arg, ArgAction, ArgMatches, Command, error::ErrorKind, value_parser};
use data_encoding::BASE64;
use drover_ops::operations::{
    Call, Param, Params, Shape, browser,
    browser::{Method as _, SetInputFiles},
};
use drover_proto::{
    limits::{MAX_BODY_BYTES, MAX_FILE_BYTES},
    v1::Problem,
};
use serde_json::{Value, json};

/// The method that takes local files, and the flag for them.
const UPLOAD: &str = SetInputFiles::NAME;
const FILE: &str = "file";

pub struct Method {
    name: &'static str,
    params: Params,
    files: Vec<PathBuf>,
}

impl Method {
    pub fn into_call(mut self) -> Result<Call, Problem> {
        if !self.files.is_empty() {
            let mut room = MAX_FILE_BYTES;
            let describe = |path: &PathBuf| {
                let bytes = read(path, room).map_err(|error| {
                    Problem::invalid(format!("cannot upload {}: {error}", path.display()))
                })?;
                room -= bytes.len();
                Ok(json!({
                    "name": path.file_name().unwrap_or_default().to_string_lossy(),
                    "data": BASE64.encode(&bytes),
                }))
            };
            self.params.insert(
                "files".to_owned(),
                self.files
                    .iter()
                    .map(describe)
                    .collect::<Result<_, Problem>>()?,
            );
        }
        Call::new(self.name, self.params)
    }
}

fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!(
            "it is over the limit of {} KiB; use a smaller one",
            limit >> 10
        )));
    }
    Ok(bytes)
}

impl clap::Subcommand for Method {
    /// Every run of `drover` comes here, so only the method that is used gets its flags.
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(browser::methods().map(|operation| {
            Command::new(operation.name)
                .about(operation.help)
                .defer(with_flags)
        }))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        browser::find(name).is_some()
    }
}

impl clap::FromArgMatches for Method {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let chosen = matches
            .subcommand()
            .and_then(|(name, matches)| Some((browser::find(name)?, matches)));
        let (operation, matches) =
            chosen.ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        let given = |param: &Param| {
            Some((
                param.name.to_owned(),
                matches.get_one::<Value>(&id_of(param))?.clone(),
            ))
        };
        let files = matches
            .try_get_many::<PathBuf>(FILE)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        Ok(Self {
            name: operation.name,
            params: operation.params.iter().filter_map(given).collect(),
            files,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|method| *self = method)
    }
}

/// Keeps a parameter apart from the command's own flag of the same name.
fn id_of(param: &Param) -> String {
    format!("param {}", param.name)
}

fn with_flags(command: Command) -> Command {
    let params = browser::find(command.get_name()).map_or(&[][..], |operation| operation.params);
    let command = command.args(params.iter().map(flag));
    if command.get_name() != UPLOAD {
        return command;
    }
    let file = Arg::new(FILE)
        .long(FILE)
        .value_name("PATH")
        .action(ArgAction::Append)
        .value_parser(value_parser!(PathBuf));
    let command = command.arg(file.help("A file on this machine; repeat for more"));
    command.mut_arg("param files", |files| {
        files
            .required(false)
            .required_unless_present(FILE)
            .conflicts_with(FILE)
    })
}

fn flag(param: &'static Param) -> Arg {
    let arg = Arg::new(id_of(param))
        .help(param.help)
        .required(param.required)
        .action(ArgAction::Set);
    let arg = arg.value_parser(move |text: &str| parse(param, text));
    if param.name == "request" {
        return arg.value_name("JSON|@FILE");
    }
    let mut kebab = String::new();
    for c in param.name.chars() {
        if c.is_uppercase() {
            kebab.push('-');
        }
        kebab.extend(c.to_lowercase());
    }
    let arg = arg
        .long(param.name)
        .aliases((kebab != param.name).then_some(kebab));
    match param.shape {
        Shape::Text if param.name == "tabId" => arg.value_name("TAB").visible_alias("tab"),
        Shape::Flag => arg
            .value_name("true|false")
            .num_args(0..=1)
            .default_missing_value("true"),
        Shape::Integer { .. } | Shape::Number { .. } => {
            arg.value_name("N").allow_negative_numbers(true)
        }
        Shape::Choice(choices) => arg.value_name(choices.join("|")),
        Shape::Text | Shape::Duration => arg.value_name("TEXT").allow_hyphen_values(true),
        Shape::TextList => arg.value_name("A,B"),
        Shape::Object | Shape::Objects { .. } | Shape::Steps => arg.value_name("JSON|@FILE"),
    }
}

/// Text that does not fit the parameter's shape becomes `null`, which the check at the end refuses
/// with a message that says what would fit.
fn parse(param: &Param, text: &str) -> Result<Value, String> {
    let value = match param.shape {
        Shape::Text | Shape::Duration => text.into(),
        Shape::Choice(choices) => choices
            .iter()
            .copied()
            .find(|choice| choice.eq_ignore_ascii_case(text))
            .into(),
        Shape::Flag | Shape::Integer { .. } => text.to_lowercase().parse().unwrap_or(Value::Null),
        Shape::Number { .. } => text
            .parse()
            .or_else(|_| text.parse::<f64>().map(Value::from))
            .unwrap_or(Value::Null),
        Shape::TextList if !text.starts_with('[') => text.split(',').map(str::trim).collect(),
        Shape::TextList | Shape::Object | Shape::Objects { .. } | Shape::Steps => {
            let from_file = text.strip_prefix('@').map(|path| {
                let bytes = read(Path::new(path), MAX_BODY_BYTES)
                    .map_err(|error| format!("cannot read {path}: {error}"))?;
                String::from_utf8(bytes)
                    .map_err(|_| format!("{path} is not UTF-8; save it as that"))
            });
            let text = from_file.unwrap_or_else(|| Ok(text.to_owned()))?;
            text.trim_start_matches('\u{feff}')
                .parse()
                .map_err(|error| format!("it is not JSON: {error}"))?
        }
    };
    param
        .check(Some(&value))
        .map_err(|problem| problem.message)?;
    Ok(value)
}
