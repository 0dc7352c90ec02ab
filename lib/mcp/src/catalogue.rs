//! The tools that a model is offered.

use drover_kelpie::mcp;
use drover_ops::{
    change::{CHANGE, STEP_KINDS},
    operations::{
        Operation, Params, browser,
        browser::{AiInfer, Control, Group, Method as _},
        command::RUN,
        look::{DRIFT, LOOK, SUBJECTS},
    },
};
use serde_json::{Value, json};

pub const NODES: &str = "drover_nodes";
pub const LOOK_AT: &str = "drover_look";
pub const RUN_ON: &str = "drover_run";
pub const CHANGE_ON: &str = "drover_change";
pub const BROWSER: &str = "drover_browser";
pub const JOB: &str = "drover_job";
pub const DESCRIBE: &str = "drover_describe";

/// The titles of the groups of browser methods that get no tools of their own.
const UNLISTED_GROUPS: [&str; 3] = [
    "Bookmarks, history and home",
    "Overlays and the 3D inspector",
    "Scripts",
];

/// One tool, in the shape that MCP lists it in.
pub fn tool(
    name: &str,
    help: &str,
    properties: Value,
    required: &[&str],
    read_only: bool,
) -> Value {
    json!({
        "name": name, "description": help,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": read_only, "destructiveHint": !read_only},
    })
}

pub fn text(help: &str) -> Value {
    json!({"type": "string", "description": help})
}

/// Some of an operation's declared parameters, after the tool's own.
fn with_params(mut own: Value, operation: &Operation, names: &[&str]) -> Value {
    let schema = operation.schema();
    for name in names {
        own[name] = schema["properties"][name].clone();
    }
    own
}

/// Drover's own tools, as against those that go by Kelpie's names.
pub fn own() -> Vec<Value> {
    vec![
        nodes_tool(),
        look_tool(),
        run_tool(),
        change_tool(),
        browser_tool(),
        job_tool(),
        describe_tool(),
    ]
}

fn selector() -> Value {
    text("A selector")
}

fn nodes_tool() -> Value {
    tool(
        NODES,
        "List servers and devices (browsers). Selectors are comma lists: names, globs and \
         ranges add up, labels and facts narrow, ! excludes, as in \
         web-[1-9],env=prod|test,cores>2,!web-3. `all` is every node.",
        json!({
            "nodes": selector(),
            "facts": {"type": "boolean", "description": "Add address, kernel, memory and so on"},
            "offset": {"type": "integer"},
        }),
        &[],
        true,
    )
}

fn look_tool() -> Value {
    let subjects: Vec<_> = SUBJECTS.iter().chain([&DRIFT.name]).collect();
    let properties = with_params(
        json!({"nodes": selector(), "at": {"type": "string", "enum": subjects}}),
        &LOOK,
        &["argument", "failed", "since", "grep", "lines", "private"],
    );
    let help = "Read facts, logs or a file from servers. Equal results are shown once.";
    tool(LOOK_AT, help, properties, &["nodes", "at"], true)
}

fn run_tool() -> Value {
    let properties = with_params(
        json!({"nodes": selector(), "command": text("At most 8 KiB")}),
        &RUN,
        &["cwd", "env", "user", "timeout_ms"],
    );
    let help = "Run a shell command on servers. Nothing checks or undoes its effect.";
    tool(RUN_ON, help, properties, &["nodes", "command"], false)
}

fn change_tool() -> Value {
    let mut signatures = Vec::new();
    for kind in STEP_KINDS.iter() {
        // The catalogue has room for only the main fields of each kind of step.
        let main_fields = kind.fields.iter().enumerate().filter(|(index, field)| {
            *index == 0 || field.required || ["content", "action"].contains(&field.name)
        });
        let names: Vec<_> = main_fields.map(|(_, field)| field.name).collect();
        signatures.push(format!("{}({})", kind.name, names.join(",")));
    }
    let help = format!(
        "Change servers in typed steps, which are previewed, checked, and undone on failure. \
         Prefer it to {RUN_ON}. A step is like \
         {{\"step\":\"service\",\"service\":\"nginx\",\"action\":\"reload\"}}. Steps: {}.",
        signatures.join(" ")
    );
    let steps = json!({"type": "array", "items": {"type": "object"}});
    let properties = with_params(
        json!({"nodes": selector(), "steps": steps, "dry_run": {"type": "boolean"}}),
        &CHANGE,
        &["title", "check", "rollback"],
    );
    tool(CHANGE_ON, &help, properties, &["nodes", "steps"], false)
}

fn browser_tool() -> Value {
    let help = format!(
        "Drive a browser, in empty tabs of your own. Common methods: navigate(url) \
         get-page-text get-visible-elements click(selector) fill(selector,value) \
         screenshot get-console-messages. {DESCRIBE} has the rest."
    );
    let properties = json!({
        "method": {"type": "string"},
        "params": {"type": "object"},
        "device": text("A selector; any one device unless given"),
        "signed_in": {
            "type": "boolean",
            "description": "Use the device's own tabs, where people may be signed in",
        },
    });
    tool(BROWSER, &help, properties, &["method"], false)
}

fn job_tool() -> Value {
    let properties = json!({
        "job": {"type": "string"},
        "wait_s": {"type": "integer", "maximum": 45},
        "offset": {"type": "integer"},
        "node": text("Only this node's result"),
        "cancel": {"type": "boolean"},
    });
    let help = "Wait for a job that is pending or running, read more of its result, or cancel it.";
    tool(JOB, help, properties, &["job"], false)
}

fn describe_tool() -> Value {
    tool(
        DESCRIBE,
        "Get the parameters of browser methods, kinds of step, and `change`. Without names, \
         list them all.",
        json!({"names": {"type": "array", "items": {"type": "string"}}}),
        &[],
        true,
    )
}

/// A browser method under Kelpie's name for it.
pub(crate) fn of_method(operation: &Operation) -> Value {
    let mut schema = operation.schema();
    let read_only = !(operation.mutates)(&Params::new()) && operation.name != AiInfer::NAME;
    schema["properties"]["device"] = text("A device's name or id");
    let mut listed = tool(
        &mcp::tool_name(operation),
        operation.help,
        json!({}),
        &[],
        read_only,
    );
    listed["inputSchema"] = schema;
    listed
}

pub(crate) fn extensions() -> impl Iterator<Item = &'static Operation> {
    browser::methods().filter(|operation| operation.name != Control::NAME)
}

/// VS Code takes at most 128 tools, so the methods that a model needs least are left to
/// `kelpie_extension`.
fn is_listed(operation: &Operation) -> bool {
    let has_it = |group: &Group| group.operations().any(|other| other.name == operation.name);
    let is_rare = browser::GROUPS
        .iter()
        .any(|group| UNLISTED_GROUPS.contains(&group.title) && has_it(group));
    !is_rare && !browser::is_ai(operation.name) && !has_it(browser::KELPIE_APPS_ONLY)
}

/// Unless it is `whole`, the browser methods are left to be discovered.
pub fn for_mcp(whole: bool) -> Vec<Value> {
    let of_kelpie = mcp::compact()
        .into_iter()
        .zip([false, true, true, false])
        .map(|(mut tool, read_only)| {
            if !read_only {
                tool["inputSchema"]["properties"]["device"] = json!({"type": "string"});
            }
            tool["annotations"] = json!({"readOnlyHint": read_only, "destructiveHint": !read_only});
            tool
        });
    own()
        .into_iter()
        .chain(of_kelpie)
        .chain(
            extensions()
                .filter(|operation| whole && is_listed(operation))
                .map(of_method),
        )
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_catalogue_fits_in_8_kb() {
        let bytes = json!(for_mcp(false)).to_string().len();
        assert!(bytes <= 8000, "{bytes}");
    }

    #[test]
    fn the_whole_catalogue_has_fewer_than_128_tools() {
        let count = for_mcp(true).len();
        assert!(count < 128, "{count}");
    }

    #[test]
    fn every_parameter_that_is_borrowed_exists() {
        for tool in for_mcp(true) {
            let properties = tool["inputSchema"]["properties"].as_object().unwrap();
            assert!(properties.values().all(Value::is_object), "{tool}");
        }
    }
}
