//! `explain` and `--llm-help`, both read off the command line's own declaration.

use std::io::{self, Write};

use clap::{Arg, Command};
use drover_host::output::print_json;
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};

use crate::show::Format;

/// Returns the command that some of `words` lead to, and how many of them did.
fn find<'a>(root: &'a Command, words: &[String]) -> (&'a Command, usize) {
    let mut command = root;
    let mut depth = 0;
    for word in words {
        if let Some(inner) = command.find_subcommand(word) {
            command = inner;
            depth += 1;
        }
    }
    (command, depth)
}

fn parameter(arg: &Arg) -> Value {
    let words = |values: Vec<String>| Some(values).filter(|values| !values.is_empty());
    let takes = arg
        .get_value_names()
        .and_then(<[_]>::first)
        .filter(|_| arg.get_action().takes_values());
    let choices = arg
        .get_possible_values()
        .iter()
        .map(|value| value.get_name().to_owned())
        .collect();
    let mut described = json!({
        "name": arg.get_long().map_or_else(|| arg.get_id().to_string(), |long| format!("--{long}")),
        "value": takes.map(ToString::to_string),
        "required": arg.is_required_set(),
        "description": arg.get_help().map(ToString::to_string),
        "choices": takes.and(words(choices)),
        "default": takes.and(arg.get_default_values().first()).map(|value| value.to_string_lossy()),
        "env": arg.get_env().map(|name| name.to_string_lossy()),
    });
    if let Some(fields) = described.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    described
}

fn document(command: &Command) -> Value {
    let about = |command: &Command| command.get_about().map(ToString::to_string);
    let inner = command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set() && inner.get_name() != "help");
    let name = command.get_bin_name().unwrap_or("drover");
    let is_method = name.starts_with("drover browser ");
    json!({
        "command": name, "purpose": about(command),
        "usage": command.clone().render_usage().to_string().trim_start_matches("Usage: "),
        "params": command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help").map(parameter).collect::<Value>(),
        "commands": inner.map(|inner| json!({
            "name": inner.get_name(),
            "purpose": about(inner),
        })).collect::<Value>(),
        "notes": command.get_after_help().map(ToString::to_string).or(drover_mcp::explain(command.get_name()).filter(|_| is_method)),
        "exitCodes": {
            "0": "every outcome is succeeded or unchanged", "1": "not every one is",
            "2": "wrong usage, or it awaits a person's approval", "3": "nothing matched",
            "4": "not signed in, or not allowed", "5": "the relay is out of reach",
        },
    })
}

/// Describes the command on this process's own command line, whatever else that lacks.
pub fn llm_help(mut root: Command) -> io::Result<()> {
    root.build();
    let words: Vec<String> = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .take_while(|word| word != "--")
        .collect();
    let (command, _) = find(&root, &words);
    print_json(&document(command))
}

/// A name that is both a command and a method or a step is explained as each.
pub fn run(mut root: Command, words: &[String], format: Format) -> anyhow::Result<()> {
    root.build();
    let words: Vec<String> = words
        .iter()
        .map(|word| word.trim().to_ascii_lowercase())
        .collect();
    let (command, depth) = find(&root, &words);
    let command = (depth == words.len()).then_some(command);
    let operation = drover_mcp::explain(&words.join("-"));
    let codes: Vec<String> = ErrorCode::MEANINGS
        .iter()
        .filter(|(code, _)| code.eq_ignore_ascii_case(&words.join("_")))
        .map(|(code, meaning)| format!("The error code `{code}`:{meaning}\n"))
        .collect();
    let why = format!(
        "there is no command, browser method, step or error code `{:.80}`; `drover help all` lists the commands",
        words.join(" ")
    );
    anyhow::ensure!(
        command.is_some() || operation.is_some() || !codes.is_empty(),
        Problem::new(ErrorCode::NoMatch, why)
    );
    if format.is_json() {
        return Ok(print_json(
            &json!({"command": command.map(document), "operation": operation, "codes": codes}),
        )?);
    }
    let help = command.map(|command| command.clone().render_long_help().to_string());
    let sections: Vec<String> = help.into_iter().chain(operation).chain(codes).collect();
    Ok(io::stdout().write_all(sections.join("\n").as_bytes())?)
}
