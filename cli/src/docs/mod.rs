//! Tests of the manual. `pages` holds its commands and links to the real ones, and the others
//! generate a reference page each.

mod api;
mod commands;
mod error_codes;
mod pages;
mod settings;

use std::{env, fs};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const UPDATE: &str = "`UPDATE_DOCS=1 cargo test --workspace reference`";

/// Others' text in a cell of a table.
fn cell(text: impl ToString) -> String {
    let text = text.to_string();
    let words: Vec<&str> = text.split_whitespace().collect();
    words.join(" ").replace('|', "\\|")
}

#[test]
fn the_reference_pages_are_current() {
    for (name, source, text) in [
        ("commands", "the command line's own help", commands::page()),
        ("settings", "the flags of each role", settings::page()),
        (
            "error-codes",
            "`proto/src/error_code.rs`",
            error_codes::page(),
        ),
        ("api", "the `.proto` files", api::page()),
    ] {
        let path = format!("{ROOT}/docs/reference/{name}.md");
        let text = format!("{text}\nThis page is generated from {source} by {UPDATE}.\n");
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == text,
            "{path} is out of date; run {UPDATE}"
        );
    }
}
