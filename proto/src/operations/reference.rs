//! Keeps `docs/operations.md` in step with the catalogue.

use std::{env, fmt::Write, fs};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operations.md");

const INTRODUCTION: &str = "# Operations

A job's body names one of these operations and gives its parameters as a JSON object. A node refuses an operation or a
parameter that it does not know.

This page is generated from `proto/src/operations` by `UPDATE_DOCS=1 cargo test -p drover-proto`.
";

fn render() -> String {
    let mut page = INTRODUCTION.to_owned();
    for operation in super::all() {
        write!(page, "\n## `{}`\n\n{}. For a {}.\n", operation.name, operation.help, operation.kind.name()).unwrap();
        if !operation.params.is_empty() {
            page += "\n| Parameter | Takes | Meaning |\n|---|---|---|\n";
        }
        for param in operation.params {
            let required = if param.required { ", required" } else { "" };
            writeln!(page, "| `{}` | {}{required} | {} |", param.name, param.shape.describe(), param.help).unwrap();
        }
    }
    page
}

#[test]
fn the_reference_page_is_current() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, render()).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == render(), "run `UPDATE_DOCS=1 cargo test -p drover-proto`");
}
