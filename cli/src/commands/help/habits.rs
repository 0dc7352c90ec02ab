//! Answers what people type by habit from other tools with the command that they meant. It is only
//! shown and never run, since their flags may mean something else here.

use clap::error::{ContextKind, ErrorKind};
use drover_proto::{ids::Id, v1::Problem};

/// `arguments` are the whole command line that clap has refused.
pub fn answer(error: &clap::Error, arguments: &[String]) -> Option<Problem> {
    if error.kind() != ErrorKind::InvalidSubcommand {
        return None;
    }
    let unknown = error.get(ContextKind::InvalidSubcommand)?.to_string();
    // A word that is wrong within a command, as in `drover secret ls`, has clap's own answer.
    if !error
        .get(ContextKind::Usage)?
        .to_string()
        .contains("drover [OPTIONS]")
    {
        return None;
    }
    let at = arguments.iter().skip(1).position(|word| *word == unknown)? + 1;
    let rest: Vec<&str> = arguments[at + 1..].iter().map(String::as_str).collect();
    let meant = translate(&unknown.to_ascii_lowercase(), &rest)?;
    let words: Vec<&str> = arguments[1..at]
        .iter()
        .map(String::as_str)
        .chain(meant)
        .collect();
    let line = words
        .iter()
        .map(|word| quoted(word))
        .collect::<Vec<_>>()
        .join(" ");
    Some(Problem::invalid(format!(
        "there is no command `{unknown}`; you probably want:\n  drover {line}"
    )))
}

fn quoted(word: &str) -> String {
    if !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_=,./:@".contains(c))
    {
        return word.to_owned();
    }
    // Only a NUL cannot be quoted, and no argument has one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn translate<'a>(habit: &str, rest: &[&'a str]) -> Option<Vec<&'a str>> {
    let with_rest = |command: &'a str| [&[command], rest].concat();
    let plain: Vec<&str> = rest
        .iter()
        .copied()
        .filter(|word| !word.starts_with('-'))
        .collect();
    let nodes = plain.first().copied().unwrap_or("SEL");
    Some(match habit {
        "ssh" | "connect" | "attach" => remote(rest, "shell"),
        "exec" | "cmd" | "command" => remote(rest, "run"),
        "ls" | "list" | "hosts" | "servers" | "devices" | "inventory" => {
            [&["nodes"], &plain[..]].concat()
        }
        "logs" | "log" | "tail" | "journalctl" => logs(rest),
        "rollback" | "undo" | "revert" => {
            let job = rest.iter().find(|word| Id::Job.fits(word));
            vec!["job", job.unwrap_or(&"JOB"), "--undo"]
        }
        "cancel" | "kill" => vec!["job", plain.first().unwrap_or(&"JOB"), "--cancel"],
        "scp" | "copy" | "rsync" => [&["cp"], &plain[..]].concat(),
        "tunnel" | "port-forward" => with_rest("forward"),
        "playbook" | "deploy" => with_rest("apply"),
        "get" if nodes.starts_with("job") => vec!["jobs"],
        "get" => vec!["nodes"],
        "ping" => vec!["run", nodes, "--", "true"],
        "history" => vec!["jobs"],
        "ps" | "top" => vec!["look", nodes, "processes"],
        "df" => vec!["look", nodes, "disks"],
        "facts" => vec!["look", nodes, "system"],
        "version" => vec!["--version"],
        _ => return None,
    })
}

/// Reads `[USER@]NODE [--] [COMMAND…]`. `bare` is what to use if there is no command.
fn remote<'a>(rest: &[&'a str], bare: &'a str) -> Vec<&'a str> {
    let wants_terminal = rest
        .first()
        .is_some_and(|flag| ["-t", "-it", "-ti"].contains(flag));
    let rest = &rest[usize::from(wants_terminal)..];
    // Another flag may take a value, and so hide which word is the node.
    let (target, command) = match rest.split_first() {
        Some((target, command)) if !target.starts_with('-') => (*target, command),
        _ => ("NODE", &[][..]),
    };
    let command = command.strip_prefix(&["--"]).unwrap_or(command);
    let verb = match command {
        _ if wants_terminal => "shell",
        [] => bare,
        _ => "run",
    };
    let mut words = match target.split_once('@') {
        Some((user, node)) => vec![verb, node, "--user", user],
        None => vec![verb, target],
    };
    match command {
        [] if verb == "shell" => {}
        [] => words.extend(["--", "COMMAND"]),
        _ => words.extend([&["--"], command].concat()),
    }
    words
}

/// Reads `NODE [SERVICE]`, with the flags that `tail`, `journalctl` and `kubectl logs` share.
fn logs<'a>(rest: &[&'a str]) -> Vec<&'a str> {
    let mut plain = Vec::new();
    let mut flags = Vec::new();
    let mut unit = None;
    let mut words = rest.iter().copied();
    while let Some(word) = words.next() {
        match word {
            "-f" | "-F" | "--follow" => flags.push("--follow"),
            "-n" | "--lines" | "--tail" => flags.extend(["--lines", words.next().unwrap_or("N")]),
            "--since" | "--grep" => flags.extend([word, words.next().unwrap_or("VALUE")]),
            "-u" | "--unit" => unit = words.next(),
            _ if word.starts_with('-') => {}
            _ => plain.push(word),
        }
    }
    match plain[..] {
        [job, ..] if Id::Job.fits(job) => vec!["job", job],
        _ => {
            let nodes = plain.first().copied().unwrap_or("SEL");
            let source = unit.or(plain.get(1).copied());
            ["look", nodes, "logs"]
                .into_iter()
                .chain(source)
                .chain(flags)
                .collect()
        }
    }
}
