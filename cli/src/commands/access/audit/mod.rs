//! `audit`.

mod archive;
mod chain;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use anyhow::ensure;
use drover_host::output::print_json;
use drover_proto::{
    ErrorCode,
    text::inert_line,
    time::{iso, millis, parse_duration, unix_ms},
    v1::{AuditEntry, AuditRequest, Problem},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{call_access, non_empty};
use crate::{
    client::Client,
    show::{self, Format},
};

const SHOWN_ENTRIES: u32 = 50;
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover audit --by ada --since 2d
  drover audit --node db-1 --action job,approve
  drover audit --action refused --follow
  drover audit --jsonl > audit.jsonl        All of it
  drover audit --verify                     The relay's log, and that it continues the one verified last
  drover audit --verify audit.jsonl
  drover audit --archive 2030.jsonl --until 2031-01-01    Move older entries out of the relay
  drover audit --verify --with-archive 2030.jsonl")]
pub struct Args {
    #[command(flatten)]
    filters: Filters,
    /// Check that no entry has been changed or removed, in the relay's log or in an export of it
    #[arg(long, value_name = "FILE", num_args = 0..=1, conflicts_with = "filters")]
    verify: Option<Option<PathBuf>>,
    /// With --verify: an entry that the log must hold, as an earlier check printed it
    #[arg(long, value_name = "N:HASH", requires = "verify")]
    expect: Option<chain::Head>,
    /// With --verify: check this archive first, and that the log continues it; repeat for more,
    /// oldest first
    #[arg(long, value_name = "FILE", requires = "verify")]
    with_archive: Vec<PathBuf>,
    /// Write the entries before --until, or all, to a new file, and then delete them from the relay
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = ["verify", "by", "action", "node", "about", "grep", "since", "after", "limit", "follow"]
    )]
    archive: Option<PathBuf>,
}

#[derive(clap::Args)]
#[group(id = "filters")]
struct Filters {
    /// Only what this person or their tokens did
    #[arg(long, value_name = "WHO", value_parser = non_empty)]
    by: Option<String>,
    /// Only these actions, such as sign_in, grant, job, approve, refused
    #[arg(long, value_name = "ACTION,…", value_delimiter = ',', value_parser = non_empty)]
    action: Vec<String>,
    /// Only what concerns this node, whatever it was called then
    #[arg(long, value_name = "NAME|ID", value_parser = non_empty)]
    node: Option<String>,
    /// Only what concerns this job, person, role, token or secret
    #[arg(long, visible_alias = "job", value_name = "ID|NAME", value_parser = non_empty)]
    about: Option<String>,
    /// Only entries that have this text in any column, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = non_empty)]
    grep: Option<String>,
    /// From this long ago, or from this time in UTC
    #[arg(long, value_name = "D|TIME", value_parser = parse_moment)]
    since: Option<u64>,
    /// And not from then on
    #[arg(long, value_name = "D|TIME", value_parser = parse_moment)]
    until: Option<u64>,
    /// Only entries with a greater number, to carry an export on
    #[arg(long, value_name = "N")]
    after: Option<u64>,
    /// Only the newest so many; 0 means all [default: 50, or all with --since, --after or --jsonl]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Go on to show entries as they are made, until Ctrl-C
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(home: &Path, args: Args, format: Format) -> anyhow::Result<()> {
    if let Some(Some(file)) = &args.verify {
        return chain::verify_file(file, &args.with_archive, args.expect)?.print(format);
    }
    let client = Client::new(home)?;
    let outcome = if args.verify.is_some() {
        let verified =
            chain::verify_relay(&client, home, &args.with_archive, args.expect, |_| Ok(())).await;
        verified.and_then(|chain| chain.print(format))
    } else if let Some(file) = &args.archive {
        archive::run(&client, home, file, args.filters.until, format).await
    } else {
        list(&client, args.filters, format).await
    };
    client.close().await;
    outcome
}

async fn list(client: &Client, filters: Filters, format: Format) -> anyhow::Result<()> {
    let endless = "--json prints one document, which --follow would never end; use --jsonl";
    ensure!(
        !filters.follow || format != Format::Json,
        Problem::invalid(endless)
    );
    let request = filters.request(format);
    let mut all = Vec::new();
    let mut count = 0;
    let last = request.last;
    let is_export = request
        == AuditRequest {
            after: request.after,
            follow: request.follow,
            ..AuditRequest::default()
        };
    let mut next = request.after.saturating_add(1);
    let show = |entry: AuditEntry| {
        if is_export && entry.number > next {
            show::note(&format!(
                "Entries {next} to {} are no longer in the relay's log.",
                entry.number - 1
            ));
        }
        next = entry.number + 1;
        count += 1;
        match format {
            Format::Text => writeln!(io::stdout(), "{}", line(&entry))?,
            Format::JsonLines => print_json(&describe(&entry))?,
            Format::Json => all.push(describe(&entry)),
        }
        Ok(())
    };
    read(client, request, show).await?;
    match format {
        Format::Json => print_json(&json!({ "entries": all }))?,
        _ if count == 0 && has_been_cut(client).await? => {
            show::note("No entry matches. Older entries have been archived, and were not searched.")
        }
        _ if count == 0 => show::note("No entry matches."),
        _ if count == last => show::note(&format!(
            "These are the newest {last}; --limit 0 shows all."
        )),
        _ => {}
    }
    Ok(())
}

async fn has_been_cut(client: &Client) -> anyhow::Result<bool> {
    let mut is_cut = false;
    let request = AuditRequest {
        actions: vec![drover_proto::audit::CUT_ACTION.to_owned()],
        last: 1,
        ..AuditRequest::default()
    };
    let note = |_| {
        is_cut = true;
        Ok(())
    };
    read(client, request, note).await?;
    Ok(is_cut)
}

impl Filters {
    fn request(self, format: Format) -> AuditRequest {
        let is_open_ended =
            self.since.is_some() || self.after.is_some() || format == Format::JsonLines;
        AuditRequest {
            after: self.after.unwrap_or(0),
            last: self
                .limit
                .unwrap_or(if is_open_ended { 0 } else { SHOWN_ENTRIES }),
            follow: self.follow,
            actor: self.by.unwrap_or_default().to_ascii_lowercase(),
            actions: self
                .action
                .iter()
                .map(|action| action.to_ascii_lowercase().replace('-', "_"))
                .collect(),
            subject: self.about.unwrap_or_default(),
            node: self.node.unwrap_or_default(),
            since_unix_ms: self.since.unwrap_or(0),
            before_unix_ms: self.until.unwrap_or(0),
            text: self.grep.unwrap_or_default(),
        }
    }
}

/// Reads a date or a time in UTC, or how long ago, as Unix milliseconds. It is never 0, which means
/// no bound.
fn parse_moment(text: &str) -> Result<u64, String> {
    let spellings = [
        text.to_owned(),
        format!("{text}:00"),
        format!("{text} 00:00:00"),
    ];
    let moment = match spellings
        .iter()
        .find_map(|text| humantime::parse_rfc3339_weak(text).ok())
    {
        Some(time) => millis(
            time.duration_since(UNIX_EPOCH)
                .map_err(|error| error.to_string())?,
        ),
        None => {
            let ago = parse_duration(text.trim_end_matches(" ago"));
            unix_ms().saturating_sub(millis(
                ago.map_err(|why| format!("{why}, or a time in UTC such as '2030-01-31 14:00'"))?,
            ))
        }
    };
    Ok(moment.max(1))
}

/// Gives each entry to `on_entry`. A request that follows the log carries on where it was after a
/// lost connection, so it misses and repeats nothing.
async fn read(
    client: &Client,
    mut request: AuditRequest,
    mut on_entry: impl FnMut(AuditEntry) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut has_begun = false;
    let mut is_lost = false;
    loop {
        let problem = match call_access(client, async |rpc| rpc.audit(request.clone()).await).await
        {
            Ok(mut pages) => loop {
                let page = match pages.message().await {
                    Ok(Some(page)) => page,
                    Ok(None) => {
                        break Problem::new(
                            ErrorCode::Unreachable,
                            "the relay closed the stream before its end",
                        );
                    }
                    Err(status) => break status.into(),
                };
                has_begun = true;
                is_lost = false;
                request.last = 0;
                request.after = page
                    .entries
                    .last()
                    .map_or(request.after, |entry| entry.number);
                for entry in page.entries {
                    on_entry(entry)?;
                }
                if page.caught_up && !request.follow {
                    return Ok(());
                }
            },
            Err(problem) => problem,
        };
        ensure!(
            request.follow && has_begun && problem.code() == ErrorCode::Unreachable,
            problem
        );
        if !is_lost {
            is_lost = true;
            show::note(&format!("Lost the relay ({problem}). Trying again."));
        }
        sleep(RETRY_DELAY).await;
    }
}

fn line(entry: &AuditEntry) -> String {
    let AuditEntry {
        number,
        actor,
        action,
        subject,
        nodes,
        detail,
        ..
    } = entry;
    let on = if nodes.is_empty() {
        String::new()
    } else {
        format!("on {nodes}")
    };
    let about: Vec<&str> = [subject.as_str(), &on]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    let colon = if about.is_empty() || detail.is_empty() {
        ""
    } else {
        ": "
    };
    let at = iso(entry.at_unix_ms);
    inert_line(
        format!(
            "{number:>4}  {at:.19}Z  {actor:<10}  {action:<12}  {}{colon}{detail}",
            about.join(" ")
        )
        .trim_end(),
    )
}

fn describe(entry: &AuditEntry) -> Value {
    json!({
        "number": entry.number,
        "at": iso(entry.at_unix_ms),
        "actor": entry.actor,
        "action": entry.action,
        "subject": entry.subject,
        "nodes": entry.nodes,
        "detail": entry.detail,
        "hash": entry.hash,
    })
}
