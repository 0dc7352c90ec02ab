//! On the relay's host: `status`, `down`, `backup`, `restore` and `move-database`.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use drover_host::{HomeOption, RELAY_HOME, exit::exit_code};
use drover_proto::{
    ErrorCode,
    time::{iso, rough, unix_ms},
    v1::Problem,
};
use drover_relay::{DatabaseAddress, Private, home};
use drover_runtime::OwnerCommand;
use serde_json::json;

use crate::show::{self, Format, note};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stop this home's relay, and wait until it has; jobs go on at their nodes
    Down,
    /// Copy this home's relay into one file, while it runs
    #[command(
        after_help = "Examples:\n  drover backup relay.backup\n  sudo -u drover drover backup - > \
                      relay.backup"
    )]
    Backup {
        /// Where to put it, or - for stdout. It holds the relay's keys
        file: PathBuf,
        /// Leave out the key file that opens the vault of secrets
        #[arg(long)]
        without_vault_key: bool,
    },
    /// Make this home's relay what a backup holds, restarting it if it runs
    #[command(
        after_help = "Examples:\n  drover restore relay.backup\n  sudo -u drover drover restore - \
                      --yes < relay.backup"
    )]
    Restore {
        /// From `drover backup`, or - for stdin
        file: PathBuf,
        /// Do not ask before replacing a relay that is there
        #[arg(long, short)]
        yes: bool,
    },
    /// Move this home's relay, which must be stopped, from SQLite to an empty PostgreSQL database
    #[command(after_help = "Example:\n  drover down && drover move-database \
                            postgres://drover@db.example/drover")]
    MoveDatabase {
        /// The database
        #[arg(value_name = "URL", env = "DROVER_DATABASE", hide_env_values = true, value_parser = Private::<DatabaseAddress>::PARSER)]
        database: DatabaseAddress,
    },
}

impl Command {
    pub async fn run(self, home: &Path, format: Format) -> anyhow::Result<()> {
        match self {
            Self::Down => {
                let stopped = home::down(home).await?;
                let line = if stopped {
                    "The relay has stopped."
                } else {
                    "The relay was not running."
                };
                Ok(format.print(&json!({ "stopped": stopped }), line)?)
            }
            Self::Backup {
                file,
                without_vault_key,
            } => back_up(home, &file, !without_vault_key, format).await,
            Self::Restore { file, yes } => restore(home, &file, yes, format).await,
            Self::MoveDatabase { database } => {
                let rows = home::move_database(home, &database).await?;
                let line = format!(
                    "Moved {rows} rows to {database}. Start the relay with that --database."
                );
                Ok(format.print(&json!({ "rows": rows }), &line)?)
            }
        }
    }
}

async fn back_up(
    home: &Path,
    file: &Path,
    with_vault_key: bool,
    format: Format,
) -> anyhow::Result<()> {
    if file == "-" {
        ensure!(
            !io::stdout().is_terminal() && !format.is_json(),
            Problem::invalid("a backup is no text; send stdout to a file, or name one")
        );
        let mut backup = home::back_up(home, with_vault_key).await?;
        io::copy(&mut backup, &mut io::stdout())?;
        return Ok(());
    }
    // An earlier backup of that name stays until this one is whole.
    let unwritable = || {
        format!(
            "cannot write {}; choose another place, or use - and a redirection",
            file.display()
        )
    };
    let target = std::path::absolute(file)?;
    let folder = target.with_file_name("");
    let mut draft = tempfile::NamedTempFile::new_in(&folder).with_context(unwritable)?;
    let bytes = io::copy(&mut home::back_up(home, with_vault_key).await?, &mut draft)
        .with_context(unwritable)?;
    draft
        .as_file()
        .sync_all()
        .and_then(|()| Ok(draft.persist(&target)?))
        .and_then(|_| File::open(folder)?.sync_all())
        .with_context(unwritable)?;
    let but = if with_vault_key {
        ""
    } else {
        " but the vault's"
    };
    let line = format!(
        "Wrote {} ({}). It holds all of the relay's keys{but}, so guard it as you do the relay.",
        file.display(),
        indicatif::HumanBytes(bytes)
    );
    Ok(format.print(&json!({ "file": file, "bytes": bytes }), &line)?)
}

async fn restore(home: &Path, file: &Path, yes: bool, format: Format) -> anyhow::Result<()> {
    let unreadable = |error| {
        Problem::invalid(format!(
            "cannot read {}: {error}; check the path, or use - and a redirection",
            file.display()
        ))
    };
    let backup: Box<dyn Read> = if file == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).map_err(unreadable)?)
    };
    if !yes && home::status(home).await?.is_some() {
        confirm_restore(home, format).await?;
    }
    report_restore(home::restore(home, backup).await?, format)
}

async fn confirm_restore(home: &Path, format: Format) -> anyhow::Result<()> {
    if io::stdin().is_terminal() && !format.is_json() {
        eprint!(
            "Replace the relay in {}? Its database is set aside there. [y/N] ",
            home.display()
        );
        if show::read_yes().await? {
            return Ok(());
        }
    }
    let why = format!(
        "{} has a relay, which is unchanged; add --yes to replace it",
        home.display()
    );
    Err(Problem::new(ErrorCode::ApprovalRequired, why).into())
}

fn report_restore(restored: home::Restored, format: Format) -> anyhow::Result<()> {
    let home::Restored {
        taken_unix_ms,
        closed_jobs,
        has_vault_key,
        restarted,
        may_be_on_postgres,
    } = restored;
    let taken = iso(taken_unix_ms);
    let mut warnings = vec![
        format!(
            "whatever was revoked after {taken} is allowed again: nodes, people, grants, old \
             passwords. Revoke it anew"
        ),
        "all sign-ins, tokens, invites and approvals are void, and nodes that joined later must \
         join again"
            .to_owned(),
    ];
    if !has_vault_key {
        warnings
            .push("the backup has no key file that opens the vault; see `drover vault`".to_owned());
    }
    if may_be_on_postgres {
        warnings.push(
            "if this relay ran on PostgreSQL, that database is unchanged, and all of the above \
             holds only without it: stop its other relays, and start without --database or run \
             `drover move-database` to an empty one"
                .to_owned(),
        );
    }
    let document = json!({
        "taken": taken,
        "uncertain_jobs": closed_jobs,
        "restarted": restarted,
        "warnings": warnings,
    });
    format.print(
        &document,
        &format!(
            "Restored the relay as of {taken}. {closed_jobs} unfinished jobs are now uncertain, \
             and will not be sent."
        ),
    )?;
    if !format.is_json() {
        show::warn(&warnings);
        note(if restarted {
            "It is running again."
        } else {
            "Start it with `drover relay`."
        });
        note(
            "Nodes return by themselves once its old address leads here. Never run the old relay \
             again.",
        );
    }
    Ok(())
}

/// Shows the home's relay, if it has one, and its nodes. Returns the exit code: 5 if the relay runs
/// but cannot take work.
pub async fn status(home: &Path, format: Format) -> anyhow::Result<u8> {
    let Some(relay) = home::status(home).await? else {
        return OwnerCommand::Status
            .run(home, format.is_json())
            .await
            .map(|()| 0);
    };
    let nodes = OwnerCommand::Status.act(home).await?;
    format.print(
        &json!({ "relay": relay, "nodes": nodes }),
        &describe(relay.live.as_ref()),
    )?;
    if !format.is_json() {
        for warning in relay.live.iter().flat_map(|live| &live.warnings) {
            format.print(&json!(null), &format!("warning: {warning}"))?;
        }
        for node in &nodes {
            format.print(&json!(null), &node.to_string())?;
        }
    }
    Ok(match relay.live.and_then(|live| live.failure) {
        Some(why) => exit_code(&Problem::new(ErrorCode::Unreachable, why)),
        None => 0,
    })
}

fn describe(relay: Option<&home::Live>) -> String {
    let Some(
        relay @ home::Live {
            url,
            version,
            database,
            role,
            ..
        },
    ) = relay
    else {
        return "relay: not running".to_owned();
    };
    let age = rough(Duration::from_millis(
        unix_ms().saturating_sub(relay.started_unix_ms),
    ));
    let store = if role == "alone" {
        format!("on {database}")
    } else {
        format!("{role} on {database}")
    };
    let mut parts = vec![format!("relay {version} at {url}: up for {age}"), store];
    parts.extend(
        relay
            .linked
            .zip(relay.nodes)
            .map(|(linked, nodes)| format!("{linked} of {nodes} nodes linked")),
    );
    parts.extend(relay.open_jobs.map(|jobs| format!("{jobs} open jobs")));
    parts.extend(relay.failure.clone());
    parts.join("; ")
}

/// On a relay's host, another user who names no home, and has no relay, most likely means the
/// service.
pub fn check_not_for_service(option: &HomeOption, home: &Path) -> Result<(), Problem> {
    let is_meant = option.home.is_none()
        && home != RELAY_HOME
        && Path::new(RELAY_HOME).exists()
        && !home.join("relay").exists();
    if is_meant {
        Err(Problem::invalid(
            "this machine's relay is a service; run `sudo -u drover drover …`",
        ))
    } else {
        Ok(())
    }
}

pub fn point_to_service(option: &HomeOption, home: &Path) {
    if let Err(problem) = check_not_for_service(option, home) {
        note(&format!("note: {problem}"));
    }
}
