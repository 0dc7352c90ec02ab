//! The owner's commands, which both binaries offer.

use std::{fmt, io::Write, path::Path};

use anyhow::{Context, bail};
use drover_host::private_file;
use drover_proto::{
    ErrorCode,
    v1::{Kind, Problem},
};
use drover_transport::owner::{PATIENCE, ask};

use super::{NodeStatus, Request};
use crate::{
    Access,
    enrolment::Profile,
    journal::{Journal, Mode},
    ledger::{Ceiling, Ledger},
    worker::Activity,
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
        let mut outcomes = Vec::new();
        // A bridge gives each of its devices a home.
        let bridged = std::fs::read_dir(home.join("bridge"))
            .into_iter()
            .flatten()
            .flatten();
        let bridged = bridged
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .map(|home| (home, Kind::Device));
        for (home, kind) in [Kind::Server, Kind::Device]
            .map(|kind| (home.to_owned(), kind))
            .into_iter()
            .chain(bridged)
        {
            outcomes.push(order(&home.join(kind.name()), kind, request).await);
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
            nodes
                .iter()
                .try_for_each(|node| writeln!(stdout, "{node}"))?;
        }
        Ok(())
    }
}

async fn order(
    dir: &Path,
    kind: Kind,
    request: Option<Mode>,
) -> anyhow::Result<Option<NodeStatus>> {
    let Some(profile) = Profile::load(dir)? else {
        return Ok(None);
    };
    let Some(_lock) = private_file::lock(dir)? else {
        let reply = ask(dir, Request::Mode(request), PATIENCE).await;
        let reply = reply.with_context(|| {
            format!(
                "the {}'s agent does not answer; try again, or end its process",
                kind.name()
            )
        })?;
        return Ok(Some(reply?));
    };
    let (mut journal, records) = Journal::open(dir)
        .with_context(|| format!("cannot open the journal in {}", dir.display()))?;
    let mut ledger = Ledger::open(
        Default::default(),
        Ceiling {
            kind,
            read_only: true,
            capacity: 0,
        },
        records,
    );
    if let Some(mode) = request {
        ledger.set_mode(mode);
        journal
            .write_snapshot_twice(&ledger.snapshot())
            .context("cannot write the journal")?;
    }
    Ok(Some(NodeStatus::new(
        kind,
        &profile,
        Activity::of(&ledger),
        None,
    )))
}

/// Gives an order to the executor of the node in `dir`, which must be running.
pub async fn ask_executor(
    dir: &Path,
    order: serde_json::Value,
) -> Result<serde_json::Value, Problem> {
    let silent = |error| {
        let why = format!(
            "no agent answers in {} ({error}); start it, or give its --home",
            dir.display()
        );
        Problem::new(ErrorCode::NoMatch, why)
    };
    ask(dir, Request::Executor { executor: order }, PATIENCE)
        .await
        .map_err(silent)?
}

impl fmt::Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.mode {
            Mode::Active => "active",
            Mode::Paused => "paused",
            Mode::Stopped => "stopped",
        };
        let access = if self.access == Access::ReadOnly {
            ", read-only"
        } else {
            ""
        };
        write!(
            f,
            "{} ({}{access}): {mode}; ",
            self.name.as_deref().unwrap_or("not yet admitted"),
            self.kind
        )?;
        let relay = self.relay.as_deref().unwrap_or_default();
        match (&self.transport, &self.trouble) {
            _ if !self.agent_running => write!(f, "its agent is not running")?,
            _ if self.mode == Mode::Stopped => write!(f, "no link until `drover resume`")?,
            _ if self.relay.is_none() => write!(f, "it has no relay")?,
            _ if self.signed_out => write!(f, "signed out of {relay}")?,
            (Some(transport), _) => write!(f, "linked to {relay} over {transport}")?,
            (None, Some(trouble)) => write!(f, "no link: {trouble}")?,
            (None, None) => write!(f, "linking to {relay}")?,
        }
        match (self.running, self.mode, self.agent_running) {
            (0, ..) => Ok(()),
            (count, Mode::Stopped, true) => write!(f, "; cancelling {count}"),
            (count, Mode::Stopped, false) => {
                write!(
                    f,
                    "; {count} may still be running, and will be cancelled when it starts"
                )
            }
            (count, _, true) => write!(f, "; {count} running"),
            (count, _, false) => write!(f, "; {count} may still be running"),
        }
    }
}
