//! The firewall rules that the kernel holds now, which need not be those in any file.

use std::collections::BTreeMap;

use drover_proto::v1::Problem;
use serde::{Deserialize, Serialize};

use crate::program::{Program, is_installed};

/// Stopping or reloading it deletes every table, whoever made that.
pub const SERVICE: &str = "nftables.service";

/// Tables by their family and name, such as `inet filter`.
pub type Ruleset = BTreeMap<String, Table>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    text: String,
    /// nft only approximates the rules that iptables has made, so its text for these must not be
    /// loaded.
    pub belongs_to_iptables: bool,
}

/// Returns `None` where the rules cannot be read: without nft, or without the right to.
pub fn ruleset() -> Option<Ruleset> {
    if !is_installed("nft") {
        return None;
    }
    // Counters would make every listing differ.
    let ran = Program::new("nft", ["--stateless", "list", "ruleset"])
        .run()
        .ok()
        .filter(|ran| ran.status.success())?;
    let mut tables = Ruleset::new();
    let mut name = None;
    for line in ran.stdout.lines() {
        if let Some(heading) = line.strip_prefix("table ") {
            name = heading.split_once(" {").map(|(name, _)| name);
        }
        if let Some(name) = name {
            let table = tables.entry(name.to_owned()).or_insert_with(|| Table {
                text: String::new(),
                belongs_to_iptables: ran
                    .stderr
                    .contains(&format!("table {name} is managed by iptables-nft")),
            });
            // Versions before 1.0.6 give no warning, and show such a rule as a comment.
            table.belongs_to_iptables |= line.contains("# xt_");
            table.text.extend([line, "\n"]);
        }
    }
    Some(tables)
}

/// Replaces the table in one transaction, or with `None` deletes it.
pub fn replace(name: &str, table: Option<&Table>) -> Result<(), Problem> {
    // Declaring it first lets the deletion succeed where there is no such table.
    let script = format!(
        "table {name}\ndelete table {name}\n{}",
        table.map_or("", |table| &table.text)
    );
    Program::new("nft", ["--file", "-"])
        .input(script)
        .output()
        .map(drop)
}
