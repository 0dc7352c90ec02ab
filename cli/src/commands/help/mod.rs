//! `help`, and the overview that `drover --help` prints.

pub mod habits;
pub mod topics;

use std::io::{self, Write};

use clap::Command;
use drover_proto::v1::Problem;
use topics::{TOPICS, Topic};

pub const OVERVIEW: &str = include_str!("overview.txt");

pub fn run(mut root: Command, words: &[String]) -> anyhow::Result<()> {
    root.build();
    let asked = words.join(" ").to_ascii_lowercase();
    let topic = TOPICS.iter().find(|topic| topic.name == asked);
    let text = match (asked.as_str(), topic) {
        ("all", _) => {
            let with_commands = TOPICS.iter().filter(|topic| !topic.commands.is_empty());
            let lists: Vec<String> = with_commands.map(|topic| list(&root, topic)).collect();
            lists.join("\n")
        }
        ("cli", Some(topic)) => {
            let mut options = root.clone().help_template("Global options:\n{options}");
            format!("{}\n{}", list(&root, topic), options.render_help())
        }
        (_, Some(topic)) if topic.commands.is_empty() => topic.text.to_owned(),
        (_, Some(topic)) => list(&root, topic),
        (_, None) => return help_of_command(&mut root, &asked),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn help_of_command(root: &mut Command, asked: &str) -> anyhow::Result<()> {
    let mut command = root;
    for word in asked.split_whitespace() {
        command = command.find_subcommand_mut(word).ok_or_else(|| {
            Problem::invalid(format!(
                "there is no command or topic `{asked:.80}`; `drover help` lists them"
            ))
        })?;
    }
    Ok(command.print_long_help()?)
}

/// A build without some feature lacks its commands, and those are passed over.
pub fn commands_of<'a>(root: &'a Command, topic: &Topic) -> impl Iterator<Item = &'a Command> {
    topic
        .commands
        .split_whitespace()
        .filter_map(|name| root.find_subcommand(name))
}

fn list(root: &Command, topic: &Topic) -> String {
    let mut text = format!("{}:\n", topic.title);
    for command in commands_of(root, topic) {
        let about = command.get_about().unwrap_or_default();
        text += &format!("  {:<15}{about}\n", command.get_name());
    }
    text
}
