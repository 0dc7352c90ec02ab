//! `look`.

use std::time::Duration;

use anyhow::ensure;
use clap::builder::PossibleValuesParser;
use drover_ops::operations::{
    Call,
    look::{LOOK, Look, SUBJECTS},
};
use drover_proto::{time::parse_duration, v1::Problem};

use crate::{
    client::Client,
    job,
    show::{Format, OutputOptions},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover look all disks
  drover look 'web-*' software openssl
  drover look 'web-*' logs nginx --since 1h --grep 'error|warn' --follow
  drover look 'web-*' logs /var/log/nginx/error.log --follow
  drover look all services --failed
  drover look web-01 file /etc/nginx/nginx.conf")]
pub struct Args {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[arg(value_name = "WHAT", ignore_case = true, value_parser = PossibleValuesParser::new(SUBJECTS))]
    at: String,
    #[arg(value_name = "ARG", help = LOOK.help_for("argument"))]
    argument: Option<String>,
    #[arg(long, help = LOOK.help_for("failed"))]
    failed: bool,
    #[arg(long, value_name = "D|TIME", help = "Only log entries from this long ago, or from this time in UTC, on", value_parser = parse_since)]
    since: Option<Duration>,
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, help = LOOK.help_for("grep"))]
    grep: Option<String>,
    #[arg(long, short = 'n', value_name = "N", help = LOOK.help_for("lines"))]
    lines: Option<u32>,
    #[arg(long, short, conflicts_with = "detach", help = LOOK.help_for("follow"))]
    follow: bool,
    #[arg(long, value_name = "PART", allow_hyphen_values = true, help = LOOK.help_for("name"))]
    name: Option<String>,
    #[arg(long, value_name = "N", help = LOOK.help_for("skip"))]
    skip: Option<u32>,
    /// Ask a second person, where a policy wants one for what only some of a server's users may
    /// read
    #[arg(long)]
    private: bool,
    #[command(flatten)]
    job: job::Options,
}

/// Reads how long ago something was, from a duration, a date, or a date and a time.
pub fn parse_since(text: &str) -> Result<Duration, String> {
    let time = [
        text.to_owned(),
        format!("{text}:00"),
        format!("{text} 00:00:00"),
    ]
    .iter()
    .find_map(|text| humantime::parse_rfc3339_weak(text).ok());
    match time {
        Some(time) => time
            .elapsed()
            .map_err(|_| "that time is still to come; times are in UTC".to_owned()),
        None => parse_duration(text.trim_end_matches(" ago"))
            .map_err(|why| format!("{why}, or a time in UTC such as '2030-01-31 14:00'")),
    }
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    ensure!(
        !args.follow || format != Format::Json,
        Problem::invalid("--follow has no end, so it cannot be one document; use --jsonl")
    );
    let look = Look {
        at: args.at.to_lowercase(),
        argument: args.argument,
        failed: args.failed,
        since: args.since.map(|since| format!("{}ms", since.as_millis())),
        grep: args.grep,
        lines: args.lines,
        follow: args.follow,
        name: args.name,
        skip: args.skip,
        private: args.private,
    };
    look.check()?;
    let output = OutputOptions {
        tail: args.follow,
        ..args.job.output(format)
    };
    job::run(
        client,
        args.job
            .submission(args.selector, &Call::of(&LOOK, &look)?)?,
        output,
    )
    .await
}
