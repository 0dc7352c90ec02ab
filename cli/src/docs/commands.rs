//! Writes `docs/reference/commands.md`.

use std::collections::BTreeMap;

use clap::{Arg, Command, CommandFactory};
use drover_host::config;
use drover_ops::operations::browser;

use super::cell;
use crate::{
    args::Cli,
    commands::{
        config::command_of,
        help::{commands_of, topics::TOPICS},
    },
};

const INTRODUCTION: &str = "# Commands

`drover COMMAND --help` has the same, with examples. `SEL` is a [selector](nodes.md#selectors), and `D` is a duration such
as `30s`, `5m` or `1h30m`. [The command line](cli.md) has what all commands share, such as JSON and exit codes.
";
const TABLE: &str = "\n| Argument | Meaning |\n|---|---|\n";

pub fn meaning(arg: &Arg) -> String {
    let mut parts = Vec::from_iter(arg.get_help().map(cell));
    if arg.get_action().takes_values() {
        let choices = arg.get_possible_values();
        let choices: Vec<_> = choices
            .iter()
            .map(|it| format!("`{}`", it.get_name()))
            .collect();
        parts.extend((!choices.is_empty()).then(|| format!("One of {}", choices.join(", "))));
        let default = arg.get_default_values().first();
        parts.extend(default.map(|value| format!("The default is `{}`", value.display())));
    }
    assert!(!parts.is_empty(), "{arg} needs a doc comment");
    parts.join(". ")
}

fn row(arg: &Arg) -> String {
    format!("| `{}` | {} |\n", cell(arg), meaning(arg))
}

struct Page {
    text: String,
    /// The rows of the flags that the settings' page has.
    settings: Vec<String>,
    /// The rows that stand once under a heading of their own, and not with each command.
    shared: BTreeMap<&'static str, Vec<String>>,
}

impl Page {
    /// `inherited` are the rows that its parent has shown.
    fn add(&mut self, command: &Command, inherited: &[String]) {
        let name = command.get_bin_name().unwrap();
        let level = "#".repeat(name.split(' ').count() + 1);
        let usage = command.clone().render_usage().to_string();
        let usage = usage
            .trim_start_matches("Usage: ")
            .replace("\n       ", "` or `");
        let about = command.get_about().unwrap();
        self.text += &format!("\n{level} {name}\n\n{about}.\n\n`{usage}`\n");

        let is_role = ["relay", "up", "agent", "device"].contains(&command.get_name());
        let mut own = Vec::new();
        let mut links = Vec::new();
        for arg in command
            .get_arguments()
            .filter(|arg| !arg.is_hide_set() && arg.get_id() != "help")
        {
            let row = row(arg);
            let heading = self
                .shared
                .keys()
                .find(|heading| arg.get_help_heading() == Some(heading));
            match heading.copied() {
                _ if inherited.contains(&row)
                    || arg.get_help_heading() == Some("Global options") => {}
                _ if is_role && self.settings.contains(&row) => {
                    links.push("its [settings](settings.md) as flags".to_owned());
                }
                Some(heading) => {
                    let rows = self.shared.get_mut(heading).unwrap();
                    if !rows.contains(&row) {
                        rows.push(row);
                    }
                    let words = heading.to_lowercase();
                    links.push(format!("the [{words}](#{})", words.replace(' ', "-")));
                }
                None => own.push(row),
            }
        }
        if !own.is_empty() {
            self.text += &[TABLE, &own.concat()].concat();
        }
        links.sort();
        links.dedup();
        if !links.is_empty() {
            self.text += &format!("\nIt also takes {}.\n", links.join(" and "));
        }
        let is_browser = name == "drover browser";
        if is_browser {
            self.text += "\nIts methods have [a page of their own](methods.md).\n";
        }
        let shown: Vec<String> = command.get_arguments().map(row).collect();
        for inner in command.get_subcommands() {
            let is_elsewhere = is_browser
                && (browser::find(inner.get_name()).is_some() || inner.get_name() == "session");
            if !inner.is_hide_set() && !is_elsewhere {
                self.add(inner, &shown);
            }
        }
    }
}

pub fn page() -> String {
    let mut root = Cli::command();
    root.build();
    let roles = ["relay", "agent", "device"].map(|role| command_of(&root, role).unwrap());
    let mut page = Page {
        text: INTRODUCTION.to_owned(),
        settings: roles.iter().flat_map(config::flags).map(row).collect(),
        shared: ["Job options", "Change options"]
            .map(|heading| (heading, Vec::new()))
            .into(),
    };
    let topics = TOPICS.iter().filter(|topic| !topic.commands.is_empty());
    page.text += "\n| Topic | Commands |\n|---|---|\n";
    for topic in topics.clone() {
        let links = topic
            .commands
            .split_whitespace()
            .map(|name| format!("[{name}](#drover-{name})"));
        page.text += &format!(
            "| {} | {} |\n",
            topic.title,
            links.collect::<Vec<_>>().join(", ")
        );
    }
    for topic in topics {
        page.text += &format!("\n## {}\n", topic.title);
        for command in commands_of(&root, topic) {
            page.add(command, &[]);
        }
    }
    let globals = root
        .get_arguments()
        .filter(|arg| arg.get_help_heading() == Some("Global options"));
    page.shared
        .insert("Global options", globals.map(row).collect());
    for (heading, rows) in &page.shared {
        assert!(!rows.is_empty(), "no flag is under {heading}");
        page.text += &format!("\n## {heading}\n{TABLE}{}", rows.concat());
    }
    page.text
}
