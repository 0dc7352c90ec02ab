//! Keeps `docs/operations.md` in step with the catalogue.

use std::{env, fmt::Write, fs};

use super::Param;
use crate::change::{COMMON_FIELDS, STEP_KINDS};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operations.md");

const INTRODUCTION: &str = "# Operations

A job's body names one of these operations and gives its parameters as a JSON object. A node refuses an operation or a
parameter that it does not know.

This page is generated from `proto/src/operations` by `UPDATE_DOCS=1 cargo test -p drover-proto`.
";

const STEPS: &str = "
# Steps of a change

In JSON a step is an object whose `step` names its kind. In a [plan](plans.md) the kind is a key, and its value is the
kind's first parameter. Every step also takes these:
";

fn render() -> String {
    let mut page = INTRODUCTION.to_owned();
    for operation in super::all() {
        write!(page, "\n## `{}`\n\n{}. For a {}.\n", operation.name, operation.help, operation.kind.name()).unwrap();
        page += &table(operation.params);
    }
    page += STEPS;
    page += &table(COMMON_FIELDS);
    for kind in STEP_KINDS {
        write!(page, "\n## Step `{}`\n\n{}.\n{}", kind.name, kind.help, table(kind.fields)).unwrap();
    }
    page
}

fn table(params: &[Param]) -> String {
    let mut table =
        String::from(if params.is_empty() { "" } else { "\n| Parameter | Takes | Meaning |\n|---|---|---|\n" });
    for param in params {
        let required = if param.required { ", required" } else { "" };
        writeln!(table, "| `{}` | {}{required} | {} |", param.name, param.shape.describe(), param.help).unwrap();
    }
    table
}

#[test]
fn the_reference_page_is_current() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, render()).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == render(), "run `UPDATE_DOCS=1 cargo test -p drover-proto`");
}
