//! Fetches the changes and commands that an export or a report is about.

use std::time::Duration;

use drover_proto::{
    change::Change,
    code,
    operations::command::{Command, RUN},
    time::{millis, unix_ms},
    v1::{ListJobsRequest, Problem},
};

use super::{jobs::tidy_id, look::parse_since};
use crate::{
    client::Client,
    job::{self, Board, Source},
};

const PAGE: u32 = 500;
const MAX_JOBS: usize = 2000;

#[derive(clap::Args)]
pub struct Period {
    /// These jobs
    #[arg(value_name = "JOB", required_unless_present = "since", conflicts_with = "since")]
    jobs: Vec<String>,
    /// Or every change and command from this long ago, or from this time in UTC, on
    #[arg(long, value_name = "D|TIME", value_parser = parse_since)]
    since: Option<Duration>,
    /// And none from then on
    #[arg(long, value_name = "D|TIME", value_parser = parse_since, requires = "since")]
    until: Option<Duration>,
}

pub enum Work {
    Change(Change),
    Command(Command),
}

pub struct Past {
    pub board: Board,
    pub work: Work,
}

impl Period {
    /// Its start and its end, unless it is a list of jobs.
    pub fn bounds(&self) -> Option<(u64, u64)> {
        let ago = |duration: Duration| unix_ms().saturating_sub(millis(duration));
        Some((ago(self.since?), ago(self.until.unwrap_or_default())))
    }

    /// Oldest first.
    pub async fn fetch(&self, client: &Client) -> Result<Vec<Past>, Problem> {
        let mut ids: Vec<String> = self.jobs.iter().map(|id| tidy_id(id)).collect();
        if let Some((since_unix_ms, until_ms)) = self.bounds() {
            ids = list(client, since_unix_ms, self.until.map_or(0, |_| until_ms)).await?;
        }
        ids.sort();
        ids.dedup();
        let mut all = Vec::new();
        for id in ids {
            let board = job::collect(client, &Source::Existing { id: id.clone(), cancelled: false }, false).await?;
            let body = board.job.as_ref().and_then(|job| job.body.clone()).unwrap_or_default();
            let work = match body.operation.as_str() {
                "change" => serde_json::from_str(&body.params).map(Work::Change),
                "run" => serde_json::from_str(&body.params).map(Work::Command),
                _ => return Err(Problem::invalid(format!("{id} is neither a change nor a command; leave it out"))),
            };
            all.push(Past { board, work: work.map_err(Problem::invalid)? });
        }
        all.sort_by_key(|past| past.board.job.as_ref().map(|job| job.created_unix_ms));
        Ok(all)
    }
}

async fn list(client: &Client, since_unix_ms: u64, mut before_unix_ms: u64) -> Result<Vec<String>, Problem> {
    let mut ids = Vec::new();
    loop {
        let request = ListJobsRequest { limit: PAGE, pending: false, since_unix_ms, before_unix_ms };
        let page = client.call(async |rpc| rpc.list_jobs(request).await).await?.jobs;
        let wanted = page.iter().filter(|job| match &job.rollout {
            Some(rollout) => !rollout.consent.is_some_and(|consent| consent.dry_run),
            None => job.summary.split(' ').next() == Some(RUN.name),
        });
        ids.extend(wanted.map(|job| job.id.clone()));
        if ids.len() > MAX_JOBS {
            return Err(Problem::new(
                code::INVALID,
                format!("the period has more than {MAX_JOBS} jobs; choose a shorter one"),
            ));
        }
        // The next page starts with the last one's millisecond, which may have more jobs in it.
        match page.last().filter(|_| page.len() == PAGE as usize).map(|oldest| oldest.created_unix_ms + 1) {
            Some(next) if next != before_unix_ms => before_unix_ms = next,
            _ => return Ok(ids),
        }
    }
}

/// As one shell script, with its folder, user and environment left out.
pub fn script_of(command: &Command) -> String {
    let join = |words: Vec<&str>| shlex::try_join(words).unwrap_or_default();
    let words = command.argv.iter().map(String::as_str);
    match (&command.script, command.argv.as_slice()) {
        (None, [script]) => script.clone(),
        (None, _) => join(words.collect()),
        (Some(script), []) if !script.starts_with("#!") => script.clone(),
        (Some(script), _) => {
            let interpreter = script.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or("bash").trim();
            format!("{interpreter} <(printf %s {}) {}", join(vec![script]), join(words.collect()))
        }
    }
}
