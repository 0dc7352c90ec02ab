//! Reads what a page of the manual asks its reader to do.

use std::{collections::VecDeque, fs};

use regex_lite::Regex;

use super::ROOT;

pub enum Step {
    Heading(String),
    Save { name: String, content: String },
    Type(Typed),
}

pub struct Typed {
    /// The name in its prompt.
    pub terminal: String,
    pub command: String,
    pub output: Vec<String>,
}

pub fn steps(page: &str) -> VecDeque<Step> {
    let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let to_save = Regex::new(r"(?s)Save this as\s`([^`]+)`").unwrap();
    let mut steps = VecDeque::new();
    let parts: Vec<&str> = text.split("```").collect();
    for pair in parts.chunks(2) {
        let headings = pair[0].lines().filter_map(|line| line.strip_prefix("## "));
        steps.extend(headings.map(|heading| Step::Heading(heading.to_owned())));
        let Some((language, block)) = pair.get(1).and_then(|block| block.split_once('\n')) else {
            continue;
        };
        match (language, to_save.captures(pair[0])) {
            ("console", _) => steps.extend(commands(block).into_iter().map(Step::Type)),
            (_, Some(name)) => steps.push_back(Step::Save {
                name: name[1].to_owned(),
                content: block.to_owned(),
            }),
            _ => assert!(
                page == "README.md",
                "no test would run this block of {page}:\n{block}"
            ),
        }
    }
    steps
}

fn commands(block: &str) -> Vec<Typed> {
    let prompt = Regex::new(r"^([a-z0-9-]*)\$ (.*)").unwrap();
    let mut commands: Vec<Typed> = Vec::new();
    for line in block.lines() {
        match (prompt.captures(line), commands.last_mut()) {
            (_, Some(last)) if last.command.ends_with('\\') => last.command += &format!("\n{line}"),
            (Some(typed), _) => commands.push(Typed {
                terminal: typed[1].to_owned(),
                command: typed[2].to_owned(),
                output: Vec::new(),
            }),
            (None, last) => last
                .expect("a block starts with a prompt")
                .output
                .push(line.to_owned()),
        }
    }
    commands
}
