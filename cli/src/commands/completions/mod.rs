//! Completion in a shell. Its script hands the line to `drover complete`, which knows the commands
//! and asks the relay for nodes, labels and jobs.
//!
//! The scripts are Drover's own because clap's let bash cut `env=prod` into three words.

mod live;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::{Arg, Command, ValueHint};
use clap_complete::{
    Shell,
    engine::{self, ArgValueCandidates, ArgValueCompleter, CompletionCandidate},
};
use drover_client::sign_in::choose_context;
use drover_proto::text::inert_line;
use live::{Live, Wanted};

use super::help::topics::TOPICS;

#[derive(clap::Args)]
pub struct Args {
    /// The end of the last word, if the shell replaces only that
    #[arg(long)]
    replacing: Option<String>,
    /// The command line, up to the cursor
    line: String,
}

pub fn script(mut command: Command, shell: Shell) -> Vec<u8> {
    let name = command.get_name().to_owned();
    match (name.as_str(), shell) {
        ("drover", Shell::Bash) => include_bytes!("drover.bash").into(),
        ("drover", Shell::Zsh) => include_bytes!("drover.zsh").into(),
        ("drover", Shell::Fish) => include_bytes!("drover.fish").into(),
        // These know only the commands and their flags.
        _ => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, name, &mut script);
            script
        }
    }
}

pub fn print_script(root: Command, shell: Shell) -> io::Result<()> {
    io::stdout().write_all(&script(root, shell))
}

/// Prints a line for each candidate, with its description after a tab. If there is none, the shell
/// offers files.
pub async fn run(mut root: Command, home: &Path, args: Args) -> anyhow::Result<()> {
    let Some(words) = split(&args.line) else {
        return Ok(());
    };
    let typed = words.last().cloned().unwrap_or_default();
    let home = follow_globals(&root, &words).unwrap_or_else(|| home.to_owned());
    // These take their selector first, and clap would offer their subcommands beside it.
    let command_at = words
        .iter()
        .position(|word| root.find_subcommand(word).is_some());
    let awaits_selector = command_at.is_some_and(|at| {
        at + 2 == words.len() && ["browser", "file", "session"].contains(&words[at].as_str())
    });
    let runtime = tokio::runtime::Handle::current();
    let completing = tokio::task::spawn_blocking(move || {
        root.build();
        let last = words.len() - 1;
        let mut root = with_completers(root, &Live::new(runtime, home));
        engine::complete(
            &mut root,
            words.into_iter().map(Into::into).collect(),
            last,
            None,
        )
    });
    let kept = args
        .replacing
        .and_then(|end| typed.strip_suffix(&end).map(str::to_owned))
        .unwrap_or_default();
    for candidate in completing.await?? {
        let value = candidate.get_value().to_string_lossy();
        let is_unasked_flag = value.starts_with('-') && !typed.starts_with('-');
        let is_early_subcommand = awaits_selector
            && candidate
                .get_id()
                .is_some_and(|id| id.starts_with("command::"));
        if !is_unasked_flag
            && !is_early_subcommand
            && let Some(value) = value.strip_prefix(&kept)
        {
            let help = candidate
                .get_help()
                .map(|help| format!("\t{}", inert_line(&help.to_string())));
            writeln!(io::stdout(), "{value}{}", help.unwrap_or_default())?;
        }
    }
    Ok(())
}

/// The last word is the one that is being typed, so it may be empty or have an open quote.
fn split(line: &str) -> Option<Vec<String>> {
    let mut words = ["x", "x'", "x\""]
        .into_iter()
        .find_map(|ending| shlex::split(&format!("{line}{ending}")))?;
    words.last_mut()?.pop();
    Some(words)
}

/// Takes up a `--context` on the line, and returns its `--home`.
fn follow_globals(root: &Command, words: &[String]) -> Option<PathBuf> {
    let typed = &words[..words.len() - 1];
    let matches = root
        .clone()
        .ignore_errors(true)
        .try_get_matches_from(typed)
        .ok()?;
    if let Some(name) = matches.get_one::<String>("context") {
        choose_context(name);
    }
    matches.get_one::<PathBuf>("home").cloned()
}

/// An argument's placeholder in the help says what it takes.
fn with_completers(command: Command, live: &Live) -> Command {
    let name = command.get_name().to_owned();
    let attach = |arg: Arg| {
        let wanted = match arg
            .get_value_names()
            .and_then(<[_]>::first)
            .map(|name| name.as_str())
        {
            Some("SEL") if ["browser", "session", "lease", "release"].contains(&name.as_str()) => {
                Wanted::Devices
            }
            Some("SEL" | "[SEL] PLAN") => Wanted::Selector,
            Some("NODE" | "NAME|ID") => Wanted::Node,
            Some("SRC... DST") => Wanted::RemotePath,
            Some("K=V") if ["label", "invite"].contains(&name.as_str()) => Wanted::Label,
            Some("JOB") if ["approve", "deny"].contains(&name.as_str()) => Wanted::WaitingJob,
            Some("JOB") => Wanted::Job,
            Some("TOPIC") => {
                let topics = || {
                    TOPICS
                        .iter()
                        .map(|topic| CompletionCandidate::new(topic.name))
                        .collect::<Vec<_>>()
                };
                return arg.add(ArgValueCandidates::new(topics));
            }
            // The shell knows best how to quote a file's name.
            _ if arg.get_action().takes_values() => return arg.value_hint(ValueHint::Other),
            _ => return arg,
        };
        arg.add(ArgValueCompleter::new(live.completer(wanted)))
    };
    command
        .mut_args(attach)
        .mut_subcommands(|inner| with_completers(inner, live))
}
