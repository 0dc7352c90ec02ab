//! `describe`: what there is to work with, for a program.

use std::{path::Path, time::Duration};

use data_encoding::HEXLOWER;
use drover_host::output::print_json;
use drover_lan::client as lan;
use drover_mcp::catalogue;
use drover_proto::{
    ErrorCode, ids,
    time::{iso, unix_ms},
    v1::{Kind, Node, Problem},
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::mcp::{DEFAULT_BIND, DEFAULT_PORT};
use crate::{
    client::Client,
    direct::{
        devices::{Devices, LanDevice, Presence},
        finding,
    },
    show::{self, Format},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover describe --json\n  drover describe --json --include-tools \
                  --scan-timeout 0"
)]
pub struct Args {
    /// Add every MCP tool's schema
    #[arg(long)]
    include_tools: bool,
    /// How long to listen for nodes on the local network; 0 does not look there
    #[arg(long, value_name = "MS", default_value_t = 2500, value_parser = clap::value_parser!(u64).range(..=60_000))]
    scan_timeout: u64,
}

pub async fn run(home: &Path, args: Args, format: Format) -> anyhow::Result<()> {
    let client = Client::new(home);
    let (fleet, discovery) = tokio::join!(fleet(&client), discovery(home, args.scan_timeout));
    let of_kind = |kind| {
        let nodes = fleet.iter().flatten().filter(|node| node.kind() == kind);
        nodes.map(show::json::node).collect::<Value>()
    };
    let program = std::env::current_exe()?;
    let document = json!({
        "schemaVersion": 1,
        "generatedAt": iso(unix_ms()),
        "cli": {"version": VERSION, "path": program},
        "mcp": mcp_settings(&program, client.as_ref().err()),
        "tools": tools(args.include_tools),
        "discovery": discovery?,
        "relay": {
            "url": client.as_ref().ok().map(Client::relay),
            "available": fleet.is_ok(),
            "error": fleet.as_ref().err().map(show::json::problem),
        },
        "servers": of_kind(Kind::Server),
        "devices": of_kind(Kind::Device),
    });
    if format.is_json() {
        return Ok(print_json(&document)?);
    }
    let through_relay = match fleet {
        Ok(_) => count_nodes(&document),
        Err(problem) => problem.message,
    };
    for line in [
        format!("drover {VERSION}, at {}", program.display()),
        format!("Through the relay: {through_relay}"),
        format!(
            "On the local network: {}",
            count_nodes(&document["discovery"])
        ),
        format!(
            "MCP: {} tools, from `drover mcp`",
            document["tools"]["count"]
        ),
    ] {
        format.print(&document, &line)?;
    }
    Ok(())
}

async fn fleet(client: &Result<Client, Problem>) -> Result<Vec<Node>, Problem> {
    let client = client.as_ref().map_err(Problem::clone)?;
    let list = client.list_nodes("all").await;
    client.close().await;
    match list {
        Ok(list) => Ok(list.nodes),
        Err(problem) if problem.code() == ErrorCode::NoMatch => Ok(Vec::new()),
        Err(problem) => Err(problem),
    }
}

/// Says how to start the MCP server, and why that would fail if it would.
fn mcp_settings(program: &Path, obstacle: Option<&Problem>) -> Value {
    let mut settings = json!({
        "available": obstacle.is_none(),
        "serverVersion": VERSION,
        "stdio": {"command": program, "args": ["mcp"]},
        "http": {
            "command": program,
            "args": ["mcp", "--http"],
            "defaultPort": DEFAULT_PORT,
            "defaultBind": DEFAULT_BIND,
        },
    });
    if let Some(problem) = obstacle {
        settings["reason"] = problem.code.as_str().into();
        settings["detail"] = problem.message.as_str().into();
    }
    settings
}

fn count_nodes(section: &Value) -> String {
    let count = |key: &str| section[key].as_array().map_or(0, Vec::len);
    format!("{} servers, {} devices", count("servers"), count("devices"))
}

fn tools(with_catalogue: bool) -> Value {
    let essence = |tool: Value| {
        json!({
            "name": tool["name"],
            "description": tool["description"],
            "inputSchema": tool["inputSchema"],
        })
    };
    let mut listed: Vec<Value> = catalogue::for_mcp(false).into_iter().map(essence).collect();
    listed.sort_by_key(|tool| tool["name"].as_str().map(str::to_owned));
    let count = listed.len();
    let mut listed = Value::from(listed);
    listed.sort_all_objects();
    let digest = format!(
        "sha256:{}",
        HEXLOWER.encode(&ids::sha256(listed.to_string().as_bytes()))
    );
    let mut tools =
        json!({"count": count, "digest": digest, "digestAlgorithm": "sha256-canonical-json-v1"});
    if with_catalogue {
        tools["catalog"] = listed;
    }
    tools
}

async fn discovery(home: &Path, scan_ms: u64) -> Result<Value, Problem> {
    let lan = Devices::new(home);
    let time = Duration::from_millis(scan_ms);
    let (devices, servers) = match scan_ms {
        0 => Default::default(),
        _ => tokio::try_join!(lan.discover(time), finding::discover(home, time))?,
    };
    // One that was paired once is known even when it is away.
    let contacts = join_all(devices.iter().map(|device| lan.probe(device))).await;
    let describe = |(found, contact): (&LanDevice, Result<Presence, Problem>)| {
        let device = &found.about;
        let address = contact.ok()?.address;
        Some(json!({
            "id": device.id,
            "name": device.title,
            "model": device.model,
            "platform": device.platform,
            "version": device.version,
            "address": address.ip(),
            "port": address.port(),
            "paired": lan.is_paired(found),
            "lastSeenAt": iso(unix_ms()),
        }))
    };
    let devices: Vec<Value> = devices.iter().zip(contacts).filter_map(describe).collect();
    let mdns = if scan_ms > 0 && lan::Discovery::start().is_ok() {
        "ok"
    } else {
        "unavailable"
    };
    Ok(json!({
        "scanTimeoutMs": scan_ms,
        "mdns": mdns,
        "deviceCount": devices.len(),
        "devices": devices,
        "servers": servers,
    }))
}
