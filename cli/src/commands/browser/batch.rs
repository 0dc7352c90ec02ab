//! `batch`: many methods on one connection.

use clap::Parser;
use drover_ops::operations::{Call, Params, browser};
use drover_proto::{limits::MAX_CHANGE_BYTES, v1::Problem};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{Group, Method, Way};
use crate::{
    job::{self, Manner},
    show::Format,
};

#[derive(Parser)]
#[command(
    no_binary_name = true,
    disable_help_flag = true,
    disable_help_subcommand = true
)]
struct Words {
    #[command(subcommand)]
    method: Method,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    method: String,
    #[serde(default)]
    params: Params,
}

fn parse(line: &str) -> Result<Call, Problem> {
    if line.starts_with('{') {
        let Request { method, params } = serde_json::from_str(line).map_err(Problem::invalid)?;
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
    let usage = |error: clap::Error| {
        let text = error.render().to_string();
        Problem::invalid(
            text.trim_start_matches("error: ")
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        )
    };
    Words::try_parse_from(words)
        .map_err(usage)?
        .method
        .into_call()
}

pub async fn run(way: &Way, group: &Group, keep_going: bool, format: Format) -> anyhow::Result<u8> {
    way.announce(format);
    let mut manner: Manner = group.manner(way, format);
    // A program has the picture in the reply, and gets a file only if it asks for one.
    manner.out = manner
        .out
        .filter(|_| !format.is_json() || group.out.is_some());
    let mut input = BufReader::new(tokio::io::stdin());
    let mut worst = 0;
    for number in 1.. {
        let at_line =
            |problem: Problem| Problem::new(problem.code(), format!("line {number}: {problem}"));
        let mut line = String::new();
        match (&mut input)
            .take(MAX_CHANGE_BYTES as u64)
            .read_line(&mut line)
            .await
        {
            Ok(0) => break,
            Ok(MAX_CHANGE_BYTES) => {
                return Err(at_line(Problem::invalid("it is too long for one job")).into());
            }
            Ok(_) => {}
            Err(error) => {
                return Err(at_line(Problem::invalid(format!(
                    "{error}; save the lines as UTF-8"
                )))
                .into());
            }
        }
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.contains('\r') {
            return Err(at_line(Problem::invalid(
                "it has a carriage return in it; end each line with a newline",
            ))
            .into());
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let board = way
            .collect(group, parse(line).map_err(at_line)?)
            .await
            .map_err(at_line)?;
        worst = worst.max(job::present(&board, &manner)?);
        if worst > 0 && !keep_going {
            break;
        }
    }
    way.close().await;
    Ok(worst)
}
