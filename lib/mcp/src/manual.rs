//! What browser methods and kinds of step take, on demand.

use drover_kelpie::mcp;
use drover_ops::{
    change::{CHANGE, STEP_KINDS, StepKind},
    operations::{
        Param, browser,
        browser::{GROUPS, KELPIE_APPS_ONLY},
    },
};

fn entry(title: &str, help: &str, params: &[Param]) -> String {
    let line = |param: &Param| {
        let required = if param.required { ", required" } else { "" };
        format!(
            "  {} ({}{required}): {}\n",
            param.name,
            param.shape.describe(),
            param.help
        )
    };
    format!(
        "{title}: {help}\n{}",
        params.iter().map(line).collect::<String>()
    )
}

/// A browser method, a kind of step, or `change` itself.
pub fn explain(name: &str) -> Option<String> {
    if let Some(kind) = StepKind::named(&name.replace('-', "_")) {
        return Some(entry(
            &format!("The step {}", kind.name),
            kind.help,
            kind.fields,
        ));
    }
    if name == CHANGE.name {
        return Some(entry(CHANGE.name, CHANGE.help, CHANGE.params));
    }
    let operation = mcp::method_of(name).or_else(|| mcp::method_of(&format!("kelpie_{name}")))?;
    let mut methods = GROUPS
        .iter()
        .chain([&KELPIE_APPS_ONLY])
        .flat_map(|group| group.methods);
    let answers = methods
        .find(|method| method.operation.name == operation.name)
        .map_or("", |method| method.answers);
    let text = entry(
        &format!("The browser method {}", operation.name),
        operation.help,
        operation.params,
    );
    Some(if answers.is_empty() {
        text
    } else {
        format!("{text}  It answers with: {answers}\n")
    })
}

pub(crate) fn describe(names: &[String]) -> String {
    if !names.is_empty() {
        let one =
            |name: &String| explain(name).unwrap_or_else(|| format!("There is no {name:.80?}.\n"));
        return names.iter().take(mcp::MAX_DESCRIBED).map(one).collect();
    }
    let group = |group: &&browser::Group| {
        format!(
            "  {}: {}\n",
            group.title,
            group
                .operations()
                .map(|operation| operation.name)
                .collect::<Vec<_>>()
                .join(" ")
        )
    };
    let steps = STEP_KINDS
        .iter()
        .map(|kind| kind.name)
        .collect::<Vec<_>>()
        .join(" ");
    format!(
        "Steps of a change: {steps}\nBrowser methods:\n{}",
        GROUPS.iter().map(group).collect::<String>()
    )
}
