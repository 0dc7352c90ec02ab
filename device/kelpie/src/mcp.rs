//! Kelpie's names for its MCP tools, and its compact catalogue of four.

use drover_ops::operations::{
    Operation,
    browser::{control, methods},
};
use serde_json::{Value, json};

/// The most tools that `kelpie_extension_tools` describes at once.
pub const MAX_DESCRIBED: usize = 20;

pub fn tool_name(operation: &Operation) -> String {
    if operation.name == "ai-infer" {
        "kelpie_ai_ask".to_owned()
    } else {
        format!("kelpie_{}", operation.name.replace('-', "_"))
    }
}

/// Where the words are parted does not count, since Kelpie's own CLI parts some of them wrongly.
pub fn method_of(tool: &str) -> Option<&'static Operation> {
    let bare = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let wanted = bare(tool.strip_prefix("kelpie_")?);
    methods().find(|operation| bare(operation.name) == wanted || tool_name(operation) == tool)
}

/// The four tools of the compact catalogue.
pub fn compact() -> [Value; 4] {
    let tool = |name: &str, description: &str, properties: Value, required: &[&str]| {
        let schema = json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        });
        json!({"name": name, "description": description, "inputSchema": schema})
    };
    let fields = json!({
        "version": {"const": control::VERSION},
        "method": {"enum": control::method_names()},
        "tabId": {"type": "string"},
        "params": {"type": "object"},
    });
    let request = json!({
        "request": {"type": "object", "properties": fields, "required": ["version", "method"]},
    });
    let names =
        json!({"names": {"type": "array", "items": {"type": "string"}, "maxItems": MAX_DESCRIBED}});
    let call = json!({"name": {"type": "string"}, "arguments": {"type": "object"}});
    [
        tool(
            "kelpie_browser_control",
            "Drive the browser. Its method `documentation` explains the rest.",
            request,
            &["request"],
        ),
        tool(
            "kelpie_extensions",
            "List the names of further tools.",
            json!({}),
            &[],
        ),
        tool(
            "kelpie_extension_tools",
            "Describe some of those tools.",
            names,
            &["names"],
        ),
        tool(
            "kelpie_extension",
            "Call one of those tools.",
            call,
            &["name", "arguments"],
        ),
    ]
}
