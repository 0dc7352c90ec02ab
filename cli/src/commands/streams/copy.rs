//! `cp`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::ensure;
use drover_proto::{
    names::{check_name, is_name_char},
    operations::{
        Call,
        streams::{DOWNLOAD, Transfer, UPLOAD, is_file_name},
    },
    v1::{Problem, flow::Part},
};
use drover_streams::copy::{self, Destination, Line, Listing, Local};

use crate::{
    client::Client,
    job::{
        self,
        copies::{Copies, Work},
    },
    show::Format,
};

const DEFAULT_CONCURRENCY: u32 = 16;
/// Each takes one of the 100 streams of the connection.
const MAX_CONCURRENCY: u32 = 64;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover cp app.tar.gz 'web-*:/srv/'             To many nodes
  drover cp site/. web-01:/var/www --user www    What a folder holds, as that user
  drover cp web-01:/var/log/syslog .
  drover cp 'web-*:/var/log/nginx' logs          Into logs/NODE/nginx

After an interruption, the same command carries on where it stopped.")]
pub struct Args {
    /// A file or a folder, here or at SEL:PATH
    #[arg(value_name = "SRC")]
    source: String,
    /// Its new name, or a folder to put it in
    #[arg(value_name = "DST")]
    destination: String,
    #[arg(long, help = UPLOAD.help_for("user"))]
    user: Option<String>,
    #[arg(long, help = UPLOAD.help_for("allow_protected"))]
    allow_protected: bool,
    /// Folders are copied anyway, but this is often typed
    #[arg(short = 'r', long = "recursive", hide = true)]
    _recursive: bool,
    #[command(flatten)]
    job: job::Options,
}

pub async fn run(client: &Client, mut args: Args, format: Format) -> anyhow::Result<u8> {
    ensure!(!args.job.detach, Problem::invalid("a copy needs this command to stay; leave out --detach"));
    ensure!(
        *args.job.concurrency.get_or_insert(DEFAULT_CONCURRENCY) <= MAX_CONCURRENCY,
        Problem::invalid(format!("a copy serves at most {MAX_CONCURRENCY} nodes at once; lower --concurrency"))
    );
    ensure!(
        !args.source.is_empty() && !args.destination.is_empty(),
        Problem::invalid("a path is empty (is a variable unset?)")
    );
    let transfer = |path: &str| Transfer { path: path.to_owned(), user: args.user.clone(), ..Transfer::default() };
    let (selector, call, work) = match (remote(&args.source), remote(&args.destination)) {
        (None, Some((selector, path))) => {
            let name = name_in(&args.source).map(str::to_owned);
            let upload = Transfer { name, allow_protected: args.allow_protected, ..transfer(path) };
            (selector, Call::of(&UPLOAD, &upload)?, sending(&args.source)?)
        }
        (Some((selector, path)), None) => {
            let is_one = args.job.any || selector.chars().all(is_name_char);
            let apart = !is_one || selector.eq_ignore_ascii_case("all");
            (
                selector,
                Call::of(&DOWNLOAD, &transfer(path))?,
                receiving(args.destination.as_ref(), name_in(path), apart),
            )
        }
        _ => {
            let why = "exactly one side must be on nodes, as SEL:PATH; write a local name that has a colon as ./NAME";
            return Err(Problem::invalid(why).into());
        }
    };
    let copies = Copies { client, work, receives: call.operation.name == DOWNLOAD.name };
    copies.attend(args.job.submission(selector.to_owned(), &call)?, args.job.manner(format)).await
}

impl Args {
    pub fn selector(&self) -> Option<&str> {
        remote(&self.source).or(remote(&self.destination)).map(|(selector, _)| selector)
    }
}

/// The selector and the path, if a colon comes before any slash.
fn remote(place: &str) -> Option<(&str, &str)> {
    place.split_once(':').filter(|(selector, _)| !selector.contains('/'))
}

/// What a path calls its last part. One that ends in `.` means what is in the folder.
fn name_in(path: &str) -> Option<&str> {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .filter(|name| is_file_name(name.as_bytes()) && path.trim_end_matches('/') != "~")
}

fn sending(source: &str) -> Result<Work, Problem> {
    let listing = Listing::of(source.as_ref(), &Local, &|| Ok(())).map_err(Problem::invalid)?;
    Ok(Arc::new(move |line: &Line<'_>, _: &str| copy::send(line, &listing)))
}

/// With `apart`, each node gets a folder of its own. That goes by how the selector is written, so that
/// a script finds its files in the same place however many nodes match.
fn receiving(destination: &Path, name: Option<&str>, apart: bool) -> Work {
    let (destination, name) = (destination.to_owned(), name.map(PathBuf::from));
    Arc::new(move |line: &Line<'_>, node: &str| {
        let receive = |path| copy::receive(line, &Destination { path, name: name.clone() }, &Local);
        if !apart {
            return receive(destination.clone());
        }
        let folder = destination.join(node);
        let unmade = |error| Problem::new("file_failed", format!("cannot make {}: {error}", folder.display()));
        let made = check_name(node).and_then(|()| fs::create_dir_all(&folder).map_err(unmade));
        made.inspect_err(|problem| line.tether.push(Part::Failure(problem.clone())))?;
        receive(folder.clone()).inspect_err(|_| drop(fs::remove_dir(&folder)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_read_as_they_do_for_scp() {
        assert_eq!(remote("web-[1-2],env=prod:/a:b"), Some(("web-[1-2],env=prod", "/a:b")));
        assert_eq!(remote("./a:b"), None);
        assert_eq!(
            ["/a/b", "b/", "a/.", "a/..", "/", "", "~/"].map(name_in),
            [Some("b"), Some("b"), None, None, None, None, None]
        );
    }
}
