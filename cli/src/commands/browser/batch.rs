//! `batch`: many methods on one connection.

use clap::Parser;
use drover_ops::operations::{Call, Params, browser};
use drover_proto::{ErrorCode, limits::MAX_CHANGE_BYTES, v1::Problem};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio_util::sync::CancellationToken;

use super::{Method, Route, Targets, interrupt};
use crate::{
    job,
    show::{Format, OutputOptions},
};

#[derive(Parser)]
#[command(
    no_binary_name = true,
    disable_help_flag = true,
    disable_help_subcommand = true
)]
struct MethodLine {
    #[command(subcommand)]
    method: Method,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonLine {
    method: String,
    #[serde(default)]
    params: Params,
}

fn parse(line: &str) -> Result<Call, Problem> {
    if line.starts_with('{') {
        let JsonLine { method, params } = serde_json::from_str(line).map_err(Problem::invalid)?;
        let operation =
            browser::find(&method).ok_or_else(|| Problem::invalid("that is no browser method"))?;
        return Call::new(operation.name, params);
    }
    // A selector such as #name would otherwise begin a comment, and silently drop the rest of the
    // line.
    let words = shlex::split(line).ok_or_else(|| Problem::invalid("a quote is left open"))?;
    if shlex::split(&line.replace('#', "x")).is_some_and(|all| all.len() != words.len()) {
        return Err(Problem::invalid(
            "put quotes around a word that begins with #",
        ));
    }
    MethodLine::try_parse_from(words)
        .map_err(usage_error)?
        .method
        .into_call()
}

/// Puts the first paragraph of clap's message on one line.
fn usage_error(error: clap::Error) -> Problem {
    let text = error.render().to_string();
    let first_paragraph = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .next()
        .unwrap_or_default();
    Problem::invalid(
        first_paragraph
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// Reads the next line and trims it, or gives `None` at the end of the input.
async fn read_line(input: &mut BufReader<tokio::io::Stdin>) -> Result<Option<String>, Problem> {
    let mut line = String::new();
    match input
        .take(MAX_CHANGE_BYTES as u64)
        .read_line(&mut line)
        .await
    {
        Ok(0) => return Ok(None),
        Ok(MAX_CHANGE_BYTES) => return Err(Problem::invalid("it is too long for one job")),
        Ok(_) => {}
        Err(error) => {
            return Err(Problem::invalid(format!(
                "{error}; save the lines as UTF-8"
            )));
        }
    }
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.contains('\r') {
        return Err(Problem::invalid(
            "it has a carriage return in it; end each line with a newline",
        ));
    }
    Ok(Some(line.to_owned()))
}

pub async fn run(
    route: &Route,
    targets: &Targets,
    keep_going: bool,
    format: Format,
) -> anyhow::Result<u8> {
    route.announce(format);
    let mut output: OutputOptions = targets.output(route, format);
    // A program has the picture in the reply, and gets a file only if it asks for one.
    if format.is_json() && targets.out.is_none() {
        output.out = None;
    }
    let interrupted = CancellationToken::new();
    let running = run_lines(route, targets, keep_going, &output, &interrupted);
    let ended = interrupt::guard(&interrupted, running).await;
    route.close().await;
    ended
}

/// Returns the worst of the lines' exit codes.
async fn run_lines(
    route: &Route,
    targets: &Targets,
    keep_going: bool,
    output: &OutputOptions,
    interrupted: &CancellationToken,
) -> anyhow::Result<u8> {
    let mut input = BufReader::new(tokio::io::stdin());
    let mut worst = 0;
    for number in 1.. {
        let at_line =
            |problem: Problem| Problem::new(problem.code(), format!("line {number}: {problem}"));
        let Some(read) = interrupted.run_until_cancelled(read_line(&mut input)).await else {
            let why = "interrupted; this line and the rest were not sent";
            return Err(at_line(Problem::new(ErrorCode::Interrupted, why)).into());
        };
        let Some(line) = read.map_err(at_line)? else {
            break;
        };
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let board = route
            .collect(targets, parse(&line).map_err(at_line)?, interrupted)
            .await
            .map_err(at_line)?;
        worst = worst.max(job::present(&board, output)?);
        if worst > 0 && !keep_going {
            break;
        }
    }
    Ok(worst)
}
