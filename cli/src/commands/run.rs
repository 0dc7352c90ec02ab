//! `run`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use drover_ops::operations::command::{Command, RUN};
use drover_proto::{
    limits::MAX_BODY_BYTES,
    time::{millis, parse_duration},
    v1::Problem,
};

use crate::{
    client::Client,
    job,
    show::{Format, OutputOptions},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover run 'web-*,env=prod' -- uname -r              A program and its arguments
  drover run web-01 -- 'du -sh /var/* | sort -h'       One word: a shell script
  drover run all --script check.sh --timeout 5m
  drover run 'web-*' --batch 2 -- systemctl restart app
  drover run db-1 --env 'PGPASSWORD={{secret:db}}' -- psql -h localhost -U app -l
  drover run db-1 --raw -- pg_dumpall > dump.sql       Every byte, as ssh would")]
pub struct Args {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[arg(value_name = "COMMAND", help = help("argv"), trailing_var_arg = true, required_unless_present = "script")]
    argv: Vec<String>,
    #[arg(long, value_name = "FILE", help = help("script"))]
    script: Option<PathBuf>,
    #[arg(long, value_name = "D", help = help("timeout_ms"), value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[arg(long, value_name = "DIR", help = help("cwd"))]
    cwd: Option<String>,
    #[arg(long, value_name = "NAME=VALUE", help = help("env"))]
    env: Vec<String>,
    #[arg(long, help = help("user"))]
    user: Option<String>,
    #[arg(long, help = help("keep_children"))]
    keep_children: bool,
    #[arg(long, help = help("raw"), conflicts_with = "detach")]
    pub raw: bool,
    #[command(flatten)]
    job: job::Options,
}

fn help(name: &str) -> &'static str {
    RUN.help_for(name)
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    ensure!(
        !args.raw || !format.is_json(),
        Problem::invalid("--raw prints the command's own bytes; leave out either it or --json")
    );
    let command = Command {
        argv: args.argv,
        script: args.script.as_deref().map(read_script).transpose()?,
        timeout_ms: args.timeout.map(millis),
        cwd: args.cwd,
        env: args.env,
        user: args.user,
        keep_children: args.keep_children,
        raw: args.raw,
    };
    let output = OutputOptions {
        raw: args.raw,
        ..args.job.output(format)
    };
    job::run(
        client,
        args.job.submission(args.selector, &command.to_call()?)?,
        output,
    )
    .await
}

fn read_script(path: &Path) -> Result<String, Problem> {
    let wrong = |why: &dyn std::fmt::Display| {
        Problem::invalid(format!("cannot use the script {}: {why}", path.display()))
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| wrong(&error))?;
    if bytes.len() > MAX_BODY_BYTES {
        return Err(wrong(&format!(
            "it is larger than {} KiB; pipe it to `drover run --raw -- bash`",
            MAX_BODY_BYTES / 1024
        )));
    }
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    let script =
        as_unix_text(&text.ok_or_else(|| wrong(&"it is not UTF-8 text; save it as UTF-8"))?);
    if script.trim().is_empty() {
        Err(wrong(&"it is empty"))
    } else {
        Ok(script)
    }
}

/// A shell takes a byte order mark or a carriage return for part of a word, and a `#!` line
/// counts only at the very start.
fn as_unix_text(saved: &str) -> String {
    let line_end = if saved.contains('\n') { "\r\n" } else { "\r" };
    let text = saved.trim_start_matches('\u{feff}').replace(line_end, "\n");
    if text.trim_start().starts_with("#!") {
        text.trim_start().to_owned()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_script_reads_the_same_however_it_was_saved() {
        for saved in [
            "\u{feff}#!/bin/sh\r\nid\r\n",
            "#!/bin/sh\rid\r",
            "\r\n\n#!/bin/sh\nid\r\n",
        ] {
            assert_eq!(super::as_unix_text(saved), "#!/bin/sh\nid\n");
        }
        assert_eq!(
            super::as_unix_text("\nprintf 'a\rb'\n"),
            "\nprintf 'a\rb'\n"
        );
    }
}
