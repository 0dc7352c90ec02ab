//! The owner's commands, which both binaries offer.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use drover_host::private_file;
use drover_proto::{
    ErrorCode,
    v1::{Kind, Problem},
};
use drover_transport::owner::{TIMEOUT, ask};

use super::socket::Request;
use crate::{
    enrolment::Profile,
    journal::{Journal, Mode, Opened},
    ledger::{Ledger, NodePolicy},
    status::{Activity, NodeStatus},
};

#[derive(clap::Subcommand, Clone, Copy)]
pub enum OwnerCommand {
    /// Make this machine's nodes refuse new work; what is running goes on
    Pause,
    /// Lift a pause or a stop on this machine's nodes
    Resume,
    /// Cancel what this machine's nodes are running and drop their links, until resumed
    Stop,
    /// Show this machine's relay, its nodes and their links
    Status,
}

impl OwnerCommand {
    /// Acts on every node in `home`, whether or not its agent is running.
    pub async fn act(self, home: &Path) -> anyhow::Result<Vec<NodeStatus>> {
        let request = match self {
            Self::Pause => Some(Mode::Paused),
            Self::Resume => Some(Mode::Active),
            Self::Stop => Some(Mode::Stopped),
            Self::Status => None,
        };
        // Every node is tried before any error is returned, so that one cannot keep a stop from the
        // rest.
        let mut outcomes = Vec::new();
        for (dir, kind) in node_dirs(home) {
            outcomes.push(act_on(&dir, kind, request).await);
        }
        outcomes.into_iter().filter_map(Result::transpose).collect()
    }

    pub async fn run(self, home: &Path, json: bool) -> anyhow::Result<()> {
        let nodes = self.act(home).await?;
        if nodes.is_empty() {
            let why = format!(
                "no node lives in {}; run this on the node, as its agent's user and with its \
                 --home",
                home.display()
            );
            bail!(Problem::new(ErrorCode::NoMatch, why));
        }
        let mut stdout = std::io::stdout();
        if json {
            writeln!(stdout, "{}", serde_json::json!({ "nodes": nodes }))?;
        } else {
            for node in &nodes {
                writeln!(stdout, "{node}")?;
            }
        }
        Ok(())
    }
}

/// Each folder in `home` where a node may live.
fn node_dirs(home: &Path) -> Vec<(PathBuf, Kind)> {
    let mut dirs = Vec::new();
    for kind in [Kind::Server, Kind::Device] {
        dirs.push((home.join(kind.name()), kind));
    }
    // A bridge gives each of its devices a home. Most homes have no bridge.
    if let Ok(entries) = std::fs::read_dir(home.join("bridge")) {
        for entry in entries.flatten() {
            if entry.path().is_dir() {
                dirs.push((entry.path().join(Kind::Device.name()), Kind::Device));
            }
        }
    }
    dirs
}

/// Sets the mode, if one is given, and returns the status. `None` means that no node lives in
/// `dir`.
async fn act_on(dir: &Path, kind: Kind, mode: Option<Mode>) -> anyhow::Result<Option<NodeStatus>> {
    let Some(profile) = Profile::load(dir)? else {
        return Ok(None);
    };
    let Some(_lock) = private_file::lock(dir)? else {
        let reply = ask(dir, Request::Mode(mode), TIMEOUT).await;
        let reply = reply.with_context(|| {
            format!(
                "the {}'s agent does not answer; try again, or end its process",
                kind.name()
            )
        })?;
        return Ok(Some(reply?));
    };
    let activity = act_on_journal(dir, kind, mode)?;
    Ok(Some(NodeStatus::new(kind, &profile, activity, None)))
}

/// Does the same for a node whose agent is not running. The caller holds the folder's lock.
fn act_on_journal(dir: &Path, kind: Kind, mode: Option<Mode>) -> anyhow::Result<Activity> {
    let (mut journal, records) = Journal::open(dir)
        .with_context(|| format!("cannot open the journal in {}", dir.display()))?;
    let starts_nothing = NodePolicy {
        lookup: drover_ops::operations::lookup_on_server,
        kind,
        read_only: true,
        capacity: 0,
    };
    let mut ledger = Ledger::open(Opened::default(), starts_nothing, records);
    if let Some(mode) = mode {
        ledger.set_mode(mode);
        journal
            .write_snapshot_twice(&ledger.snapshot())
            .context("cannot write the journal")?;
    }
    Ok(Activity::of(&ledger))
}
