//! What every command that makes a change shares: its flags, and the way to a rollout.

pub mod apply;
pub mod drift;
pub mod file;
mod local;
pub mod system;

use std::{path::PathBuf, time::Duration};

use drover_ops::change::{CHANGE, Change, StepKind};
use drover_proto::{time::parse_duration, v1::Consent};
use drover_render::plan::fields;
use serde_json::Value;

use crate::{
    client::Client,
    job::{self, Approval, Source},
    show::{Format, OutputOptions},
};

#[derive(clap::Args)]
#[group(id = "change")]
#[command(next_help_heading = "Change options")]
pub struct ChangeFlags {
    /// Stop after the preview
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// Approve the preview without being asked
    #[arg(long, short, global = true)]
    yes: bool,
    /// Go ahead even if the change could cut a node off
    #[arg(long, global = true)]
    allow_protected: bool,
    #[arg(long, global = true, value_name = "COMMAND", help = CHANGE.help_for("check"))]
    check: Option<String>,
    #[arg(long, global = true, value_name = "URL", help = CHANGE.help_for("verify_url"))]
    verify_url: Option<String>,
    #[arg(long, global = true, value_name = "TEXT", help = CHANGE.help_for("verify_text"))]
    verify_text: Option<String>,
    #[arg(long, global = true, value_name = "SEL", help = CHANGE.help_for("verify_from"))]
    verify_from: Option<String>,
    #[arg(long, global = true, help = CHANGE.help_for("rollback"))]
    rollback: bool,
    #[arg(long, global = true, value_name = "D", help = CHANGE.help_for("revert_after"), value_parser = parse_duration)]
    revert_after: Option<Duration>,
    #[arg(long, global = true, value_name = "SECRET", help = CHANGE.help_for("generate"))]
    generate: Vec<String>,
    /// Save screenshots in this folder [default for a change that is started: the present one]
    #[arg(long, global = true, value_name = "PATH")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub job: job::Options,
}

pub struct ChangeRequest {
    pub selector: String,
    pub change: Change,
    pub flags: ChangeFlags,
}

/// The help of a step's field, for the flag that stands for it.
fn help(kind: &str, field: &str) -> &'static str {
    StepKind::named(kind)
        .and_then(|kind| kind.field(field))
        .expect("each flag is a declared field")
        .help
}

impl ChangeRequest {
    pub fn of(selector: String, step: Value, flags: ChangeFlags) -> Self {
        Self {
            selector,
            change: Change {
                steps: vec![fields(step)],
                ..Change::default()
            },
            flags,
        }
    }

    /// Flags override what a plan says. Returns the exit code.
    pub async fn roll_out(self, client: &Client, format: Format) -> anyhow::Result<u8> {
        let Self {
            selector,
            change,
            flags,
        } = self;
        let change = Change {
            check: flags.check.or(change.check),
            verify_url: flags.verify_url.or(change.verify_url),
            verify_text: flags.verify_text.or(change.verify_text),
            verify_from: flags.verify_from.or(change.verify_from),
            rollback: flags.rollback || change.rollback,
            revert_after: flags
                .revert_after
                .map(|wait| humantime::format_duration(wait).to_string())
                .or(change.revert_after),
            generate: [change.generate, flags.generate].concat(),
            ..change
        };
        let mut request = flags.job.request(selector, &change.to_call()?)?;
        let waits_for_nodes = request.wait_online_ms > 0;
        request.consent = Some(Consent {
            dry_run: flags.dry_run,
            // A person is shown the preview first, even with --yes, unless nodes may come when they
            // have left.
            approve: flags.yes && (format.is_json() || flags.job.detach || waits_for_nodes),
            allow_protected: flags.allow_protected,
        });
        let output = OutputOptions {
            out: flags.out.or(Some(".".into())),
            ..flags.job.output(format)
        };
        // --detach stays for the preview, unless that needs nobody and may take long.
        if flags.job.detach && (flags.dry_run || flags.yes && waits_for_nodes) {
            return job::run(client, Source::New(request), output).await;
        }
        let approval = Approval {
            yes: flags.yes,
            allow_protected: flags.allow_protected,
        };
        job::run_with_approval(client, request, output, approval).await
    }
}
