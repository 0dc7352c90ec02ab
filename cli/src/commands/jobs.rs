//! `jobs`, `job`, `approvals`, `approve` and `deny`.

use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::ensure;
use drover_host::output::print_json;
use drover_ops::change::Change;
use drover_proto::{
    ErrorCode,
    v1::{
        CancelRequest, Decision, ListJobsRequest, NodeResult, Outcome, Problem, decision::Verdict,
        rollout::Stage,
    },
};
use drover_render::{
    Board,
    board::{change_report, outcome},
};
use serde_json::{Value, json};

use super::{
    assistant::{self, EntryRef},
    change::{ChangeFlags, ChangeRequest},
};
use crate::{
    client::Client,
    job::{self, Source},
    show::{self, Format, OutputOptions},
};

const MAX_LISTED_APPROVALS: u32 = 500;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover job j_4x9k2m7qv1tb                              Its results so far
  drover job j_4x9k2m7qv1tb --wait
  drover job j_4x9k2m7qv1tb --undo                       Take a change back, after a preview
  drover run job=j_4x9k2m7qv1tb,outcome=failed -- …      Again, where it failed")]
pub struct Args {
    /// From `drover jobs`, or from --detach
    #[arg(value_name = "JOB")]
    id: String,
    /// Follow it until every node has an outcome; Ctrl-C leaves it running
    #[arg(long)]
    wait: bool,
    /// End it wherever it is running, send it nowhere else, and report
    #[arg(long, visible_alias = "abort", group = "action")]
    cancel: bool,
    /// Let it finish on the nodes that it has begun, and start on no more
    #[arg(long, group = "action")]
    pause: bool,
    /// Let a paused job go on
    #[arg(long, group = "action")]
    resume: bool,
    /// Take a change back, as a change of its own; the change and job options are for that
    #[arg(long, group = "action")]
    undo: bool,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(clap::Args)]
pub struct Approve {
    /// From `drover approvals`; `drover job ID` shows its preview
    #[arg(value_name = "JOB")]
    id: String,
    /// Approve it even though it could cut a node off
    #[arg(long)]
    allow_protected: bool,
    /// At a terminal: do not ask, after showing another person's job or a model's
    #[arg(long, short)]
    yes: bool,
    /// Only if it is the job with this digest, as a webhook gave it
    #[arg(long, value_name = "HEX")]
    digest: Option<String>,
    /// Leave it running
    #[arg(long)]
    detach: bool,
}

pub fn normalize_id(id: &str) -> String {
    id.trim().to_ascii_lowercase()
}

pub async fn list(client: &Client, limit: u32, format: Format) -> anyhow::Result<()> {
    let list = client
        .call(async |rpc| {
            rpc.list_jobs(ListJobsRequest {
                limit,
                ..Default::default()
            })
            .await
        })
        .await?;
    show::warn(&list.warnings);
    Ok(show::lists::jobs(
        &list.jobs,
        "jobs",
        "No jobs yet; `drover run` starts one.",
        format,
    )?)
}

pub async fn approvals(client: &Client, format: Format) -> anyhow::Result<()> {
    let request = ListJobsRequest {
        limit: MAX_LISTED_APPROVALS,
        pending: true,
        ..Default::default()
    };
    let list = client
        .call(async |rpc| rpc.list_jobs(request.clone()).await)
        .await?;
    // An action that is a job is listed as that. A model's credential has no conversations.
    let mut asking = assistant::list(client).await.unwrap_or_default();
    asking.retain(|conversation| {
        !conversation.waiting.is_empty() && conversation.waiting_job.is_empty()
    });
    let asking: Vec<Value> = asking.iter().map(show::chat::conversation_json).collect();
    if format == Format::Json {
        let jobs: Value = list.jobs.iter().map(show::json::job).collect();
        return Ok(print_json(
            &json!({"approvals": jobs, "conversations": asking}),
        )?);
    }
    if !list.jobs.is_empty() || asking.is_empty() {
        show::lists::jobs(&list.jobs, "approvals", "No job awaits approval.", format)?;
    }
    if !asking.is_empty() {
        show::lists::records(
            "conversations",
            &asking,
            &["conversation", "nodes", "waiting"],
            "",
            format,
        )?;
    }
    Ok(())
}

pub async fn approve(client: &Client, args: Approve, format: Format) -> anyhow::Result<u8> {
    if let Some(question) = EntryRef::parse(&args.id) {
        ensure!(
            args.digest.is_none(),
            Problem::invalid("--digest is for a job; name a conversation's entry as ID:N")
        );
        let approval = job::Approval {
            yes: args.yes,
            allow_protected: args.allow_protected,
        };
        return assistant::decide(client, question, Some(approval), format)
            .await
            .map(|()| 0);
    }
    approve_job(client, args, format).await
}

async fn approve_job(client: &Client, args: Approve, format: Format) -> anyhow::Result<u8> {
    let id = normalize_id(&args.id);
    let board = job::snapshot(client, &id).await?;
    let review = board
        .job
        .as_ref()
        .and_then(drover_render::board::open_review);
    if review.is_some() {
        show_for_review(&board, args.yes, format).await?;
    }
    let digest = args
        .digest
        .map(|digest| normalize_id(&digest))
        .or(review.map(|review| review.digest.clone()));
    let is_first_of_two =
        review.is_some_and(|review| !review.requested && !review.policies.is_empty());
    let verdict = if is_first_of_two {
        Verdict::Request
    } else {
        Verdict::Approve
    };
    let decision = Decision {
        allow_protected: args.allow_protected,
        digest: digest.unwrap_or_default(),
        round: job::pending_round(&board).unwrap_or(0),
        ..job::decision(&id, verdict)
    };
    job::decide(client, decision).await?;
    if is_first_of_two {
        let line =
            format!("By a policy, it now waits until a second person runs `drover approve {id}`.");
        format.print(
            &json!({"job": id, "approved": false, "awaits_second_person": true}),
            &line,
        )?;
        return Ok(0);
    }
    if args.detach || show::review::is_interactive(&board) {
        format.print(
            &json!({"job": id, "approved": true}),
            &format!("Approved; `drover job {id} --wait` follows it."),
        )?;
        return Ok(0);
    }
    let output = OutputOptions {
        out: Some(".".into()),
        ..OutputOptions::watching(format)
    };
    job::run(client, Source::existing(&id), output).await
}

/// Shows a second person what they are about to answer for.
async fn show_for_review(board: &Board, yes: bool, format: Format) -> anyhow::Result<()> {
    let asks = !yes && stdin().is_terminal();
    if format == Format::Text || asks {
        stderr().write_all(show::review::describe(board).as_bytes())?;
        if board.stage() == Some(Stage::Pending) {
            show::changes::preview(board, format.is_json())?;
        }
    }
    if asks {
        show::note("Approve it? [y/N]");
        let why = format!(
            "nothing was decided; `drover deny {}` turns it down",
            board.id()
        );
        ensure!(
            show::read_yes().await?,
            Problem::new(ErrorCode::Declined, why)
        );
    }
    Ok(())
}

pub async fn deny(client: &Client, id: &str, format: Format) -> anyhow::Result<()> {
    if let Some(question) = EntryRef::parse(id) {
        return assistant::decide(client, question, None, format).await;
    }
    let id = normalize_id(id);
    job::decide(client, job::decision(&id, Verdict::Deny)).await?;
    let board = job::snapshot(client, &id).await?;
    let line = match board.rollout.is_some_and(|rollout| rollout.round > 0) {
        true => "Denied for the late nodes. The others stay as they are.",
        false => "Denied; nothing was changed.",
    };
    Ok(format.print(&json!({"job": id, "approved": false}), line)?)
}

pub async fn show(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let id = normalize_id(&args.id);
    if args.undo {
        return undo(client, id, args.flags, format).await;
    }
    ensure!(
        !args.flags.dry_run,
        Problem::invalid("--dry-run is for --undo; nothing was done")
    );
    if args.cancel {
        client
            .call(async |rpc| rpc.cancel(CancelRequest { job: id.clone() }).await)
            .await?;
    }
    if args.pause || args.resume {
        let verdict = if args.pause {
            Verdict::Pause
        } else {
            Verdict::Resume
        };
        job::decide(client, job::decision(&id, verdict)).await?;
        if !args.wait {
            let line = if args.pause {
                format!("Paused; `drover job {id} --resume` lets it go on.")
            } else {
                format!("Resumed; `drover job {id} --wait` follows it.")
            };
            format.print(&json!({"job": id, "paused": args.pause}), &line)?;
            return Ok(0);
        }
    }
    let output = OutputOptions {
        wait: args.wait || args.cancel,
        out: args.flags.out,
        ..args.flags.job.output(format)
    };
    let source = Source::Existing {
        id,
        cancelled: args.cancel,
    };
    job::run(client, source, output).await
}

async fn undo(
    client: &Client,
    id: String,
    flags: ChangeFlags,
    format: Format,
) -> anyhow::Result<u8> {
    let board = job::snapshot(client, &id).await?;
    let stage = board.stage().ok_or_else(|| {
        Problem::invalid("only a change can be undone; Drover cannot know what a command did")
    })?;
    ensure!(
        stage == Stage::Done,
        Problem::new(
            ErrorCode::Unfinished,
            format!("the change is not over; end it first with `drover job {id} --cancel`")
        )
    );
    let may_remain = |result: &&NodeResult| match outcome(result) {
        Outcome::Uncertain => true,
        Outcome::RolledBack => false,
        _ => change_report(result).applied,
    };
    let (changed, others): (Vec<&NodeResult>, Vec<&NodeResult>) =
        board.results().into_iter().partition(may_remain);
    ensure!(
        !changed.is_empty(),
        Problem::new(
            ErrorCode::NoMatch,
            "the change left nothing on any node, so there is nothing to undo"
        )
    );
    // The selector has ids, since a name may have passed to another node. It uses whichever list is
    // shorter.
    let terms: Vec<String> = match changed.len() <= others.len() {
        true => changed
            .iter()
            .map(|result| result.node_id.clone())
            .collect(),
        false => [format!("job={id}")]
            .into_iter()
            .chain(others.iter().map(|result| format!("!{}", result.node_id)))
            .collect(),
    };
    ChangeRequest {
        selector: terms.join(","),
        change: Change::reverting(&id),
        flags,
    }
    .roll_out(client, format)
    .await
}
