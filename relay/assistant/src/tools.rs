//! The assistant's tools: the fleet's, and its own for plans, secrets and memory.

use drover_llm::Tool;
use drover_mcp::catalogue::{self, BROWSER, CHANGE_ON, LOOK_AT, RUN_ON, text, tool};
use drover_proto::v1::ChatSettings;
use serde_json::{Value, json};

use crate::{
    rules,
    tool_names::{GENERATE_SECRET, MEMORY_NOTE, MEMORY_READ, PROPOSE_PLAN},
};

fn own() -> [Value; 4] {
    let page = text("Its name; the index unless given");
    let node = text("A node's name; the fleet's memory unless given");
    let call = json!({
        "tool": {"type": "string", "enum": [CHANGE_ON, RUN_ON, BROWSER]},
        "arguments": {"type": "object"},
    });
    let steps = json!({
        "type": "array",
        "items": {"type": "object", "properties": call, "required": ["tool", "arguments"]},
    });
    [
        tool(
            PROPOSE_PLAN,
            "After looking, propose 1 to 40 exact calls for one approval. Once it is approved, \
             make each call yourself, with the same arguments.",
            json!({"goal": {"type": "string"}, "steps": steps}),
            &["goal", "steps"],
            false,
        ),
        tool(
            GENERATE_SECRET,
            "Make up a password. You get a placeholder for it, to use in a change.",
            json!({"name": text("Letters, digits and _")}),
            &["name"],
            false,
        ),
        tool(
            MEMORY_READ,
            "Read a page of memory. A node's page `server` has its recent changes.",
            json!({"page": page, "node": node}),
            &[],
            true,
        ),
        tool(
            MEMORY_NOTE,
            "Add one line to memory, of something that will still be true and useful later.",
            json!({"text": {"type": "string"}, "page": page, "node": node}),
            &["text"],
            false,
        ),
    ]
}

/// Returns the tools that the model is offered under these settings.
pub(crate) fn offered(settings: ChatSettings, has_devices: bool) -> Vec<Tool> {
    catalogue::own()
        .into_iter()
        .chain(own())
        .filter_map(from_listing)
        .filter(|tool| rules::check(settings, &tool.name).is_ok())
        .filter(|tool| has_devices || tool.name != BROWSER)
        .collect()
}

/// Reads a tool as MCP lists it. A tool that makes a job must give a reason, may leave its nodes
/// out, and has no dry run.
fn from_listing(mut listed: Value) -> Option<Tool> {
    let name = listed["name"].as_str()?.to_owned();
    let mut schema = listed["inputSchema"].take();
    if [LOOK_AT, RUN_ON, CHANGE_ON, BROWSER].contains(&name.as_str()) {
        schema["properties"]
            .as_object_mut()?
            .shift_remove("dry_run");
        schema["properties"]["reason"] = text("Why, in one sentence for the operator");
        let required = schema["required"].as_array_mut()?;
        required.retain(|name| name != "nodes");
        required.push("reason".into());
    }
    Some(Tool {
        name,
        help: listed["description"].as_str()?.to_owned(),
        schema,
    })
}
