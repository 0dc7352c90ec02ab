//! The assistant's tools: the fleet's, and its own for plans, secrets and memory.

use drover_llm::Tool;
use drover_mcp::catalogue::{self, BROWSER, CHANGE_ON, LOOK_AT, RUN_ON, text, tool};
use drover_proto::v1::ChatSettings;
use serde_json::{Value, json};

use crate::rules;

pub(crate) const PLAN: &str = "propose_plan";
pub(crate) const GENERATE: &str = "generate_secret";
pub(crate) const RECALL: &str = "memory_read";
pub(crate) const NOTE: &str = "memory_note";

fn own() -> [Value; 4] {
    let (page, node) = (
        text("Its name; the index unless given"),
        text("A node's name; the fleet's memory unless given"),
    );
    let call = json!({"tool": {"type": "string", "enum": [CHANGE_ON, RUN_ON, BROWSER]}, "arguments": {"type": "object"}});
    let steps = json!({"type": "array", "items": {"type": "object", "properties": call, "required": ["tool", "arguments"]}});
    [
        tool(
            PLAN,
            "After looking, propose 1 to 40 exact calls for one approval. Once it is approved, \
             make each call yourself, with the same arguments.",
            json!({"goal": {"type": "string"}, "steps": steps}),
            &["goal", "steps"],
            false,
        ),
        tool(
            GENERATE,
            "Make up a password. You get a placeholder for it, to use in a change.",
            json!({"name": text("Letters, digits and _")}),
            &["name"],
            false,
        ),
        tool(
            RECALL,
            "Read a page of memory. A node's page `server` has its recent changes.",
            json!({"page": page, "node": node}),
            &[],
            true,
        ),
        tool(
            NOTE,
            "Add one line to memory, of something that will still be true and useful later.",
            json!({"text": {"type": "string"}, "page": page, "node": node}),
            &["text"],
            false,
        ),
    ]
}

pub(crate) fn offered(settings: ChatSettings, has_devices: bool) -> Vec<Tool> {
    let adapt = |mut listed: Value| {
        let (name, mut schema) = (
            listed["name"].as_str()?.to_owned(),
            listed["inputSchema"].take(),
        );
        rules::check(settings, &name)
            .ok()
            .filter(|()| has_devices || name != BROWSER)?;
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
    };
    catalogue::own()
        .into_iter()
        .chain(own())
        .filter_map(adapt)
        .collect()
}
