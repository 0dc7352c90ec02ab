//! `cp`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::ensure;
use drover_ops::operations::{
    Call,
    streams::{DOWNLOAD, Download, UPLOAD, Upload, is_file_name, split_home},
};
use drover_proto::{
    ErrorCode,
    names::{check_name, is_name_char},
    v1::{Problem, flow::Part},
};
use drover_streams::{
    copy,
    copy::{BlockingStream, Destination, Listing, Local, Naming, has_wildcard},
};

use crate::{
    client::Client,
    job,
    job::copies::{Copies, LocalEnd},
    show::Format,
};

const DEFAULT_CONCURRENCY: u32 = 16;
/// Each takes one of the 100 streams of the connection.
const MAX_CONCURRENCY: u32 = 64;

#[derive(clap::Args)]
#[command(override_usage = "drover cp [OPTIONS] <SRC>... <DST>")]
#[command(after_help = "Examples:
  drover cp app.tar.gz 'web-*:/srv/'             To many nodes
  drover cp site/. web-01:/var/www --user www    What a folder holds, as that user
  drover cp a.deb b.deb web-01:repo/
  drover cp 'web-01:~deploy/logs/*.log' .
  drover cp 'web-*:/var/log/nginx' logs          Into logs/NODE/nginx

After an interruption, the same command carries on where it stopped.")]
pub struct Args {
    /// Files or folders, here or at SEL:PATH; and last a folder to put them in, or the new name of
    /// one
    // As two arguments, an option could no longer stand between them.
    #[arg(value_name = "SRC... DST", required = true)]
    places: Vec<String>,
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
    ensure!(
        !args.job.detach,
        Problem::invalid("a copy needs this command to stay; leave out --detach")
    );
    ensure!(
        *args.job.concurrency.get_or_insert(DEFAULT_CONCURRENCY) <= MAX_CONCURRENCY,
        Problem::invalid(format!(
            "a copy serves at most {MAX_CONCURRENCY} nodes at once; lower --concurrency"
        ))
    );
    ensure!(
        !args.places.iter().any(String::is_empty),
        Problem::invalid("a path is empty (is a variable unset?)")
    );
    let [sources @ .., destination] = args.places.as_slice() else {
        unreachable!("clap requires one")
    };
    ensure!(
        !sources.is_empty(),
        Problem::invalid("give a source and a destination, as in `drover cp FILE web-01:`")
    );
    let (selector, call, local_end) = match remote(destination) {
        Some((selector, path)) => {
            let (call, local_end) = args.upload(sources, path)?;
            (selector, call, local_end)
        }
        None => args.download(sources, destination)?,
    };
    let copies = Copies {
        client,
        local_end,
        receives: call.is::<Download>(),
    };
    copies
        .run(
            args.job.submission(selector.to_owned(), &call)?,
            args.job.output(format),
        )
        .await
}

impl Args {
    pub fn selector(&self) -> Option<&str> {
        self.places
            .iter()
            .find_map(|place| remote(place))
            .map(|(selector, _)| selector)
    }

    fn upload(&self, sources: &[String], path: &str) -> Result<(Call, LocalEnd), Problem> {
        if sources.iter().any(|source| remote(source).is_some()) {
            return Err(not_one_side());
        }
        let (listing, path, name) = match sources {
            [source] => (
                Listing::of(source.as_ref(), &Local, &|| Ok(())),
                path.to_owned(),
                last_name(source),
            ),
            sources => (
                Listing::together(&local_sources(sources)?, &Local, &|| Ok(())),
                as_folder(path),
                None,
            ),
        };
        let listing = listing.map_err(Problem::invalid)?;
        let upload = Upload {
            expand: names_a_home(&path),
            path,
            name: name.map(str::to_owned),
            user: self.user.clone(),
            allow_protected: self.allow_protected,
            ..Upload::default()
        };
        Ok((
            Call::of(&UPLOAD, &upload)?,
            Arc::new(move |line: &BlockingStream<'_>, _: &str| copy::send(line, &listing)),
        ))
    }

    /// Returns the selector of the sources, with the call and this end of the copy.
    fn download<'a>(
        &self,
        sources: &'a [String],
        destination: &str,
    ) -> Result<(&'a str, Call, LocalEnd), Problem> {
        let places: Option<Vec<(&str, &str)>> =
            sources.iter().map(|source| remote(source)).collect();
        let (selectors, paths): (Vec<&str>, Vec<&str>) =
            places.ok_or_else(not_one_side)?.into_iter().unzip();
        let selector = selectors[0];
        let first = paths[0];
        if selectors.iter().any(|other| *other != selector) {
            return Err(Problem::invalid(
                "all sources must be on the same nodes; make one copy for each selector",
            ));
        }
        let is_one = self.job.any || selector.chars().all(is_name_char);
        let folder_per_node = !is_one || selector.eq_ignore_ascii_case("all");
        let is_into_folder = folder_per_node || Path::new(destination).is_dir();
        if paths.len() > 1 && !is_into_folder {
            let why = format!(
                "there is no folder {destination}, which several sources need; make it first"
            );
            return Err(Problem::invalid(why));
        }

        // With a wildcard the node chooses the names, so this end holds them to the last part of
        // what was asked.
        let is_pattern = paths.iter().any(|path| has_wildcard(path.as_ref()));
        let together = is_into_folder && (is_pattern || paths.len() > 1);
        let naming = if together {
            Naming::Matching(
                paths
                    .iter()
                    .map(|path| last_part(path))
                    .collect::<Result<_, _>>()?,
            )
        } else {
            name_in(first).map(PathBuf::from).into()
        };
        let download = Download {
            path: first.to_owned(),
            more_paths: paths[1..].iter().map(|path| (*path).to_owned()).collect(),
            user: self.user.clone(),
            expand: is_pattern || paths.iter().any(|path| names_a_home(path)),
            together,
        };
        Ok((
            selector,
            Call::of(&DOWNLOAD, &download)?,
            receiving(destination.as_ref(), naming, folder_per_node),
        ))
    }
}

fn not_one_side() -> Problem {
    Problem::invalid(
        "exactly one side must be on nodes, as SEL:PATH; write a local name that has a colon as \
         ./NAME",
    )
}

/// Whether a path starts with `~NAME`. Only then is a node asked to expand it, which an older agent
/// cannot.
fn names_a_home(path: &str) -> bool {
    split_home(path).is_some_and(|(name, _)| !name.is_empty())
}

/// A node takes a path that ends in a slash to be a folder that must exist.
fn as_folder(path: &str) -> String {
    match path {
        "" => "./".to_owned(),
        _ if path.ends_with('/') => path.to_owned(),
        _ => format!("{path}/"),
    }
}

/// Each must exist and have a name, so that a mistake is found before anything is sent.
fn local_sources(sources: &[String]) -> Result<Vec<PathBuf>, Problem> {
    let mut paths = Vec::new();
    for source in sources {
        let unreadable =
            |error| Problem::invalid(format!("cannot read {source}: {error}; check the path"));
        fs::metadata(source).map_err(unreadable)?;
        if last_name(source).is_none() {
            return Err(no_name(source));
        }
        paths.push(source.into());
    }
    Ok(paths)
}

fn last_part(path: &str) -> Result<PathBuf, Problem> {
    name_in(path)
        .map(PathBuf::from)
        .ok_or_else(|| no_name(path))
}

fn no_name(path: &str) -> Problem {
    Problem::invalid(format!(
        "`{path}` has no name to be copied under; copy it by itself, or end it with /*"
    ))
}

/// Splits a place into its selector and its path, if a colon comes before any slash.
fn remote(place: &str) -> Option<(&str, &str)> {
    place
        .split_once(':')
        .filter(|(selector, _)| !selector.contains('/'))
}

/// What a path calls its last part. One that ends in `.`, or is only a home, means what is in the
/// folder.
fn name_in(path: &str) -> Option<&str> {
    let path = split_home(path).map_or(path, |(_, rest)| rest);
    last_name(path)
}

/// As [`name_in`], for a local path, in which the shell has already expanded any home.
fn last_name(path: &str) -> Option<&str> {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .filter(|name| is_file_name(name.as_bytes()))
}

/// With `folder_per_node`, each node gets a folder of its own. That goes by how the selector is
/// written, so that a script finds its files in the same place however many nodes match.
fn receiving(destination: &Path, naming: Naming, folder_per_node: bool) -> LocalEnd {
    let destination = destination.to_owned();
    Arc::new(move |line: &BlockingStream<'_>, node: &str| {
        let receive = |path| {
            copy::receive(
                line,
                &Destination {
                    path,
                    naming: naming.clone(),
                },
                &Local,
            )
        };
        if !folder_per_node {
            return receive(destination.clone());
        }
        let folder = destination.join(node);
        let unmade = |error| {
            Problem::new(
                ErrorCode::FileFailed,
                format!("cannot make {}: {error}", folder.display()),
            )
        };
        let made = check_name(node).and_then(|()| fs::create_dir_all(&folder).map_err(unmade));
        made.inspect_err(|problem| line.stream.push(Part::Failure(problem.clone())))?;
        let received = receive(folder.clone());
        if received.is_err() {
            // This removes only a folder that is empty. One with a partial copy stays for a resume.
            let _ = fs::remove_dir(&folder);
        }
        received
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_read_as_they_do_for_scp() {
        assert_eq!(
            remote("web-[1-2],env=prod:/a:b"),
            Some(("web-[1-2],env=prod", "/a:b"))
        );
        assert_eq!(remote("./a:b"), None);
        assert_eq!(
            ["/a/b", "b/", "a/.", "a/..", "/", "", "~/"].map(name_in),
            [Some("b"), Some("b"), None, None, None, None, None]
        );
    }
}
