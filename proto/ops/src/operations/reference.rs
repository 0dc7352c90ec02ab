//! Keeps `docs/reference/operations.md` and `docs/reference/methods.md` in step with the catalogue.

use std::{env, fmt::Write, fs};

use super::{Param, ParamList, browser};
use crate::change::{COMMON_FIELDS, STEP_KINDS};

const INTRODUCTION: &str = "# Operations

A job's body names one of these operations and gives its parameters as a JSON object. A node refuses an operation or a
parameter that it does not know. A device's methods have [a page of their own](methods.md).

This page is generated from the types in `proto/ops/src` by `UPDATE_DOCS=1 cargo test --workspace reference`.
";

const STEPS: &str = "
# Steps of a change

In JSON a step is an object whose `step` names its kind. In a [plan](plans.md) the kind is a key, and its value is the
kind's first parameter. Every step also takes these:
";

fn render() -> String {
    let mut page = INTRODUCTION.to_owned();
    for operation in super::all().filter(|operation| browser::find(operation.name).is_none()) {
        write!(
            page,
            "\n## `{}`\n\n{}. For a {}.\n",
            operation.name,
            operation.help,
            operation.kind.name()
        )
        .unwrap();
        page += &table(operation.params.iter());
    }
    page += STEPS;
    page += &table(COMMON_FIELDS.iter());
    for kind in STEP_KINDS {
        write!(
            page,
            "\n## Step `{}`\n\n{}.\n{}",
            kind.name,
            kind.help,
            table(kind.fields.iter())
        )
        .unwrap();
    }
    page
}

const METHODS: &str = "# Browser methods

Each is `drover browser SEL METHOD --PARAMETER VALUE`, and `POST /v1/METHOD` on the [LAN](lan.md). [Devices](devices.md)
explains how they behave. A method marked *changes* is refused by a read-only device.

This page is generated from `proto/ops/src/operations/browser/methods` by `UPDATE_DOCS=1 cargo test --workspace reference`.

These parameters mean the same wherever a method also takes them:
";

fn render_methods() -> String {
    static IN_PAGE: ParamList = ParamList::of::<browser::InPage>();
    let common = ["tabId", "document", "timeout"].map(|name| IN_PAGE.named(name).unwrap());
    let mut page = METHODS.to_owned() + &table(common);
    for group in browser::GROUPS.iter().chain([&browser::KELPIE_APPS_ONLY]) {
        write!(page, "\n## {}\n", group.title).unwrap();
        for browser::GroupEntry { operation, answers } in group.methods {
            let is_common = |param: &&Param| common.iter().any(|known| known.help == param.help);
            let (shared, own): (Vec<&Param>, Vec<&Param>) =
                operation.params.iter().partition(is_common);
            let changes = if (operation.mutates)(&Default::default()) {
                " *Changes.*"
            } else {
                ""
            };
            write!(
                page,
                "\n### `{}`\n\n{}.{changes}\n",
                operation.name, operation.help
            )
            .unwrap();
            if !answers.is_empty() {
                writeln!(page, "Answers `{answers}`.").unwrap();
            }
            if !shared.is_empty() {
                let names: Vec<String> = shared
                    .iter()
                    .map(|param| format!("`{}`", param.name))
                    .collect();
                writeln!(page, "Takes the usual {}.", names.join(", ")).unwrap();
            }
            page += &table(own);
        }
    }
    page
}

fn table<'a>(params: impl IntoIterator<Item = &'a Param>) -> String {
    let mut rows = String::new();
    for param in params {
        let required = if param.required { ", required" } else { "" };
        writeln!(
            rows,
            "| `{}` | {}{required} | {} |",
            param.name,
            param.shape.describe(),
            param.help
        )
        .unwrap();
    }
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Parameter | Takes | Meaning |\n|---|---|---|\n{rows}")
    }
}

/// Compares a generated file with what is on disk. `path` starts at this crate's folder.
pub(super) fn assert_current(path: &str, content: &str) {
    let path = format!("{}/{path}", env!("CARGO_MANIFEST_DIR"));
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, content).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == content,
        "{path} is out of date; run `UPDATE_DOCS=1 cargo test --workspace reference`"
    );
}

#[test]
fn the_reference_pages_are_current() {
    assert_current("../../docs/reference/operations.md", &render());
    assert_current("../../docs/reference/methods.md", &render_methods());
}
