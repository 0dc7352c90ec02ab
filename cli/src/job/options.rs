//! The flags that every job takes.

use std::time::Duration;

use clap::value_parser;
use drover_ops::{operations::Call, selector::Selector};
use drover_proto::{
    ids::Id,
    time::{millis, parse_duration},
    v1::{Pace, Problem, SubmitRequest},
};
use drover_render::plan::parse_batch;

use super::source::Source;
use crate::show::{Format, OutputOptions};

#[derive(clap::Args, Default)]
#[group(id = "job")]
#[command(next_help_heading = "Job options")]
pub struct Options {
    /// Take one ready match, waiting briefly for one to come free
    #[arg(long, global = true)]
    pub any: bool,
    /// Wait this long for a node that is offline
    #[arg(long, global = true, value_name = "D", value_parser = parse_duration)]
    wait_online: Option<Duration>,
    /// Print the job's id and leave it running
    #[arg(long, global = true)]
    pub detach: bool,
    /// Exit with 0 if at least one node succeeded
    #[arg(long, global = true)]
    allow_partial: bool,
    /// Run on at most this many nodes at once
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub concurrency: Option<u32>,
    /// Finish on this many nodes before starting on the rest [default for a change: 1]
    #[arg(long, global = true, value_name = "N")]
    pub canary: Option<u32>,
    /// Finish each batch of this size before starting the next [default for a change: 25%]
    #[arg(long, global = true, value_name = "N|P%", value_parser = parse_batch)]
    pub batch: Option<Pace>,
    /// Halt once more than this many nodes have failed [default for a change, or with --canary or
    /// --batch: 0]
    #[arg(long, global = true, value_name = "N")]
    pub max_failures: Option<u32>,
}

impl Options {
    /// Makes the options of a job that serves one node, and so takes none of the other flags.
    pub fn one(any: bool) -> Self {
        Self {
            any,
            ..Self::default()
        }
    }

    pub fn output(&self, format: Format) -> OutputOptions {
        OutputOptions {
            format,
            wait: !self.detach,
            allow_partial: self.allow_partial,
            ..OutputOptions::watching(format)
        }
    }

    /// Names one of the given flags that only a relay can honour.
    pub fn needing_relay(&self) -> Option<&'static str> {
        let flags = [
            ("--detach", self.detach),
            ("--wait-online", self.wait_online.is_some()),
            ("--canary", self.canary.is_some()),
            ("--batch", self.batch.is_some()),
            ("--max-failures", self.max_failures.is_some()),
        ];
        flags
            .into_iter()
            .find(|(_, given)| *given)
            .map(|(flag, _)| flag)
    }

    pub fn submission(&self, selector: String, call: &Call) -> Result<Source, Problem> {
        self.request(selector, call).map(Source::New)
    }

    /// Makes the request for a new job, and chooses its id.
    pub fn request(&self, selector: String, call: &Call) -> Result<SubmitRequest, Problem> {
        selector.parse::<Selector>()?;
        let staged = self.canary.is_some() || self.batch.is_some();
        let usual = if call.is_change() {
            Pace::CAREFUL
        } else {
            Pace::default()
        };
        let pace = Pace {
            concurrency: self.concurrency.unwrap_or(0),
            canary: self.canary.unwrap_or(usual.canary),
            max_failures: self
                .max_failures
                .or(staged.then_some(0))
                .or(usual.max_failures),
            ..self.batch.unwrap_or(usual)
        };
        Ok(SubmitRequest {
            job: Id::Job.generate(),
            selector,
            body: call.encode()?.into(),
            any: self.any,
            wait_online_ms: self.wait_online.map_or(0, millis),
            pace: Some(pace),
            ..SubmitRequest::default()
        })
    }
}
