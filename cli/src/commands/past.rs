//! Fetches the changes and commands that an export or a report is about.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    time::{millis, unix_ms},
    v1::{ListJobsRequest, Problem},
};
use drover_render::past::{MAX_JOBS, Past, is_work};

use super::{jobs::normalize_id, look::parse_since};
use crate::{client::Client, job};

const PAGE: u32 = 500;

#[derive(clap::Args)]
pub struct Period {
    /// These jobs
    #[arg(
        value_name = "JOB",
        required_unless_present = "since",
        conflicts_with = "since"
    )]
    jobs: Vec<String>,
    /// Or every change and command from this long ago, or from this time in UTC, on
    #[arg(long, value_name = "D|TIME", value_parser = parse_since)]
    since: Option<Duration>,
    /// And none from then on
    #[arg(long, value_name = "D|TIME", value_parser = parse_since, requires = "since")]
    until: Option<Duration>,
}

impl Period {
    /// Gives its start and its end, unless it is a list of jobs.
    pub fn bounds(&self) -> Option<(u64, u64)> {
        let ago = |duration: Duration| unix_ms().saturating_sub(millis(duration));
        Some((ago(self.since?), ago(self.until.unwrap_or_default())))
    }

    /// Fetches its jobs, oldest first.
    pub async fn fetch(&self, client: &Client) -> Result<Vec<Past>, Problem> {
        let mut ids: Vec<String> = self.jobs.iter().map(|id| normalize_id(id)).collect();
        if let Some((since_unix_ms, until_ms)) = self.bounds() {
            ids = list(client, since_unix_ms, self.until.map_or(0, |_| until_ms)).await?;
        }
        ids.sort();
        ids.dedup();
        let mut all = Vec::new();
        for id in ids {
            all.push(Past::of(job::snapshot(client, &id).await?)?);
        }
        all.sort_by_key(Past::began_unix_ms);
        Ok(all)
    }
}

async fn list(
    client: &Client,
    since_unix_ms: u64,
    mut before_unix_ms: u64,
) -> Result<Vec<String>, Problem> {
    let mut ids = Vec::new();
    loop {
        let request = ListJobsRequest {
            limit: PAGE,
            since_unix_ms,
            before_unix_ms,
            ..Default::default()
        };
        let page = client
            .call(async |rpc| rpc.list_jobs(request.clone()).await)
            .await?
            .jobs;
        ids.extend(
            page.iter()
                .filter(|job| is_work(job))
                .map(|job| job.id.clone()),
        );
        if ids.len() > MAX_JOBS {
            return Err(Problem::new(
                ErrorCode::Invalid,
                format!("the period has more than {MAX_JOBS} jobs; choose a shorter one"),
            ));
        }
        // The next page starts with the last one's millisecond, which may have more jobs in it.
        match page
            .last()
            .filter(|_| page.len() == PAGE as usize)
            .map(|oldest| oldest.created_unix_ms + 1)
        {
            Some(next) if next != before_unix_ms => before_unix_ms = next,
            _ => return Ok(ids),
        }
    }
}
