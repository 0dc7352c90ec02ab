//! The log on stderr, as text or as JSON.
//!
//! Each line has the fields of all the spans around it, such as `job`, `step` and `node`, so that
//! one search finds everything about a job.

use std::{env, io};

use drover_proto::v1::Problem;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::{
    filter::{FilterExt, Targets, filter_fn},
    fmt::MakeWriter,
    prelude::*,
};

/// The names of all of Drover's crates begin with this.
const OWN_TARGET: &str = "drover";

#[derive(Clone, Copy)]
enum LogFormat {
    Text,
    Json,
}

pub fn start_logging() -> Result<(), Problem> {
    start_logging_at(Level::INFO)
}

/// Logs to stderr. `DROVER_LOG` takes a level, or a list such as `drover=debug,quinn=info`.
pub fn start_logging_at(default_level: Level) -> Result<(), Problem> {
    let targets = targets_from_environment(default_level)?;
    subscriber(targets, format_from_environment()?, io::stderr).init();
    crate::config::log_unused();
    Ok(())
}

fn targets_from_environment(default_level: Level) -> Result<Targets, Problem> {
    match env::var("DROVER_LOG") {
        Ok(text) => text
            .parse()
            .map_err(|error| Problem::invalid(format!("DROVER_LOG: {error}; try `debug`"))),
        Err(_) => Ok(Targets::new()
            .with_target(OWN_TARGET, default_level)
            .with_default(Level::ERROR)),
    }
}

fn format_from_environment() -> Result<LogFormat, Problem> {
    let name = env::var("DROVER_LOG_FORMAT").unwrap_or_default();
    match name.trim().to_ascii_lowercase().as_str() {
        "" | "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err(Problem::invalid("DROVER_LOG_FORMAT is text or json")),
    }
}

fn subscriber<W>(targets: Targets, format: LogFormat, writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    // A log on a full disk must not take the process down.
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .log_internal_errors(false);
    let layer = match format {
        LogFormat::Text => layer.with_target(false).boxed(),
        LogFormat::Json => layer
            .json()
            .flatten_event(true)
            .with_span_list(true)
            .boxed(),
    };
    let own_spans = filter_fn(is_own_span).with_max_level_hint(Level::INFO);
    tracing_subscriber::registry().with(layer.with_filter(targets.or(own_spans)))
}

/// These spans are kept at any level of logging, since a warning too must say which job it is
/// about.
fn is_own_span(metadata: &Metadata<'_>) -> bool {
    metadata.is_span()
        && *metadata.level() <= Level::INFO
        && metadata.target().starts_with(OWN_TARGET)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Logs a note and a warning from inside two spans, with only warnings switched on.
    fn log_of(format: LogFormat) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = subscriber("warn".parse().unwrap(), format, file.reopen().unwrap());
        tracing::subscriber::with_default(subscriber, || {
            let _link = tracing::info_span!("link", node = "web-1").entered();
            let _attempt = tracing::info_span!("attempt", job = "j_1", step = 2).entered();
            tracing::info!("started");
            tracing::warn!("too slow");
        });
        std::fs::read_to_string(file.path()).unwrap()
    }

    // It is one test, because subscribers on two threads would share their call sites' cache.
    #[test]
    fn a_line_has_the_fields_of_every_span_around_it() {
        let text = log_of(LogFormat::Text);
        let expected = "WARN link{node=\"web-1\"}:attempt{job=\"j_1\" step=2}: too slow\n";
        assert!(
            text.ends_with(expected) && text.lines().count() == 1,
            "{text}"
        );

        let line: Value = log_of(LogFormat::Json).parse().unwrap();
        assert_eq!(line["message"], "too slow");
        assert_eq!(
            line["spans"],
            json!([
                {"name": "link", "node": "web-1"},
                {"name": "attempt", "job": "j_1", "step": 2},
            ])
        );
    }
}
