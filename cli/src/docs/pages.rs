//! Holds the commands in the docs to the real command line.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{Parser, error::ErrorKind};

use super::ROOT;
use crate::args::Cli;

/// Every page of the manual, and those beside the README.
fn pages() -> Vec<PathBuf> {
    let folders = [
        "",
        "docs",
        "docs/guides",
        "docs/reference",
        "docs/internals",
    ];
    let files = folders
        .into_iter()
        .flat_map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|file| file.extension().is_some_and(|ending| ending == "md"))
        .collect()
}

/// Each use of either program in the page's blocks of shell.
fn commands(page: &str) -> Vec<Vec<String>> {
    let blocks = page
        .split("```sh\n")
        .skip(1)
        .filter_map(|block| block.split("```").next());
    let lines: Vec<String> = blocks
        .flat_map(|block| {
            block
                .replace("\\\n", " ")
                .lines()
                .map(str::to_owned)
                .collect::<Vec<_>>()
        })
        .collect();
    let is_break = |word: &String| ["|", "&&", "&", "<", ">", ">>"].contains(&word.as_str());
    let from_program = |words: &[String]| {
        let is_program = |at: &usize| ["drover", "drover-agent"].contains(&words[*at].as_str());
        let is_first = |at: &usize| {
            words[..*at].iter().all(|word| {
                word.contains('=') || ["sudo", "-u", "drover", "time"].contains(&word.as_str())
            })
        };
        (0..words.len())
            .filter(is_program)
            .rfind(is_first)
            .map(|at| words[at..].to_vec())
    };
    lines
        .iter()
        .filter_map(|line| shlex::split(line))
        .flat_map(|words| {
            words
                .split(is_break)
                .filter_map(from_program)
                .collect::<Vec<_>>()
        })
        .collect()
}

/// It names a file or a value that only the reader has, or asks for help.
fn is_stand_in(word: &str) -> bool {
    word.contains('…') || word.starts_with('@') || ["--llm-help", "KEY"].contains(&word)
}

#[test]
fn every_command_in_the_docs_is_accepted() {
    let mut wrong = Vec::new();
    let mut count = 0;
    for page in pages() {
        for words in commands(&fs::read_to_string(&page).unwrap()) {
            let error = match words[0].as_str() {
                "drover" => Cli::try_parse_from(&words).err(),
                _ => drover_server::command_line::Cli::try_parse_from(&words).err(),
            };
            let error = error.filter(|error| {
                error.kind() != ErrorKind::DisplayHelp
                    && !words.iter().any(|word| is_stand_in(word))
            });
            wrong.extend(
                error.map(|error| format!("{}: {}\n{error}", page.display(), words.join(" "))),
            );
            count += 1;
        }
    }
    assert!(
        wrong.is_empty() && count > 100,
        "of {count}:\n{}",
        wrong.join("\n")
    );
}

#[test]
fn every_link_in_the_docs_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains(':'))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
fn the_manuals_index_leads_to_every_page() {
    let index = fs::read_to_string(format!("{ROOT}/docs/README.md")).unwrap();
    for page in pages() {
        if let Ok(name) = page.strip_prefix(format!("{ROOT}/docs"))
            && name != "README.md"
        {
            assert!(
                index.contains(&format!("]({})", name.display())),
                "{name:?}"
            );
        }
    }
}
