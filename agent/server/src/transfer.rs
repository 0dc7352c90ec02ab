//! A server's end of a copy: whose files they are, and which of them are out of bounds.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use drover_ops::operations::streams::{Download, Upload, split_home};
use drover_platform::users;
use drover_proto::{
    ErrorCode,
    v1::{Problem, Receipt, Report},
};
use drover_streams::{
    ResumableStream, copy,
    copy::{BlockingStream, Destination, Listing, Progress, Rules},
    cut_short,
};
use nix::unistd::User;
use tokio::runtime::Handle;

use crate::{files, files::secret, masks::Masks, protected::Protections, wire::Spec};

const SCAN_BYTES: usize = 256 << 10;
/// This is longer than any secret, so that none hides where two reads meet.
const SCAN_OVERLAP: usize = 16 << 10;

struct CopyRules<'a> {
    spec: &'a Spec,
    masks: Masks,
    /// There are none if the operator has consented to them.
    protections: Option<Protections>,
    keeps_existing: bool,
    stream: &'a ResumableStream,
}

/// Needs a thread of its own, which it may hand to another user.
pub(crate) enum Transfer {
    Upload(Upload),
    Download(Download),
}

/// It needs a thread of its own, which it may hand to another user.
pub(crate) fn serve(
    transfer: &Transfer,
    spec: &Spec,
    stream: &ResumableStream,
    runtime: &Handle,
) -> Report {
    let masks = match Masks::load(spec.settings.dir()) {
        Ok(masks) => masks,
        Err(error) => return cut_short(Problem::new(ErrorCode::CannotStart, error)),
    };
    let allows_protected = matches!(transfer, Transfer::Upload(upload) if upload.allow_protected);
    let rules = CopyRules {
        spec,
        masks,
        protections: (!allows_protected).then(Protections::find),
        keeps_existing: matches!(transfer, Transfer::Upload(upload) if upload.keep_existing),
        stream,
    };
    let line = BlockingStream {
        stream,
        runtime,
        progress: &Progress::default(),
    };
    let copied = match transfer {
        Transfer::Upload(upload) => receive(upload, &rules, &line),
        Transfer::Download(download) => send(download, &rules, &line),
    };
    rules
        .masks
        .report(copied.map_or_else(cut_short, |receipt| copy::report(&receipt)))
}

fn receive(
    upload: &Upload,
    rules: &CopyRules<'_>,
    line: &BlockingStream<'_>,
) -> Result<Receipt, Problem> {
    let other = users::other_user(upload.user.as_deref())?;
    let (base, rest) = start_of(&upload.path, &home_of(other.as_ref()), upload.expand)?;
    if let Some(user) = &other {
        users::switch_thread_to(user)?;
    }
    let destination = Destination {
        path: base.join(rest),
        naming: upload.name.as_ref().map(PathBuf::from).into(),
    };
    copy::receive(line, &destination, rules)
}

fn send(
    download: &Download,
    rules: &CopyRules<'_>,
    line: &BlockingStream<'_>,
) -> Result<Receipt, Problem> {
    let other = users::other_user(download.user.as_deref())?;
    let home = home_of(other.as_ref());
    let mut starts = Vec::new();
    for path in [&download.path].into_iter().chain(&download.more_paths) {
        starts.push(start_of(path, &home, download.expand)?);
    }
    if let Some(user) = &other {
        users::switch_thread_to(user)?;
    }
    let check = || rules.stream.check();
    let mut sources = Vec::new();
    for (base, rest) in &starts {
        if download.expand {
            sources.extend(copy::expand(base, rest.as_ref(), rules, &check)?);
        } else {
            sources.push(base.join(rest));
        }
        copy::check_count(sources.len())?;
    }
    let listing = match sources.as_slice() {
        _ if download.together => Listing::together(&sources, rules, &check)?,
        [source] => Listing::of(source, rules, &check)?,
        _ => {
            let why = format!(
                "{} paths match, so the destination must be a folder; make it first",
                sources.len()
            );
            return Err(Problem::new(ErrorCode::NotAFolder, why));
        }
    };
    copy::send(line, &listing.with_relative_links())
}

/// Gives the folder at which a path starts unless it is absolute, and the rest of it. Without
/// `expand`, `~NAME` is a name like any other.
fn start_of<'a>(path: &'a str, home: &Path, expand: bool) -> Result<(PathBuf, &'a str), Problem> {
    match split_home(path) {
        Some(("", rest)) => Ok((home.to_owned(), rest)),
        Some((name, rest)) if expand => {
            let advice = format!("for a file of that name, write ./~{name}");
            let unknown = |_| {
                Problem::new(
                    ErrorCode::NoSuchUser,
                    format!("there is no user {name:?} on this node; {advice}"),
                )
            };
            Ok((users::require_user(name).map_err(unknown)?.dir, rest))
        }
        _ => Ok((home.to_owned(), path)),
    }
}

fn home_of(other: Option<&User>) -> PathBuf {
    let own = || {
        std::env::home_dir()
            .filter(|home| home.is_absolute())
            .or_else(|| Some(users::own_user()?.dir))
    };
    other
        .map(|user| user.dir.clone())
        .or_else(own)
        .unwrap_or_else(|| "/".into())
}

impl CopyRules<'_> {
    fn is_secret_content(&self, content: &[u8]) -> bool {
        secret::holds_private_key(content) || self.masks.occur_in(content)
    }

    /// The whole file is read before any of it leaves, since one secret in it makes all of it
    /// secret.
    fn holds_secret(&self, paths: [&Path; 2], file: &File, size: u64) -> io::Result<bool> {
        let mut buffer = vec![0; size.min((SCAN_BYTES + SCAN_OVERLAP) as u64) as usize];
        for offset in (0..size).step_by(SCAN_BYTES) {
            self.stream.check().map_err(io::Error::other)?;
            let piece =
                &mut buffer[..(size - offset).min((SCAN_BYTES + SCAN_OVERLAP) as u64) as usize];
            file.read_exact_at(piece, offset)?;
            let is_secret = if offset == 0 {
                self.is_secret(paths, piece)
            } else {
                self.is_secret_content(piece)
            };
            if is_secret {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Rules for CopyRules<'_> {
    fn may_read(
        &self,
        paths @ [asked, real]: [&Path; 2],
        file: Option<&File>,
    ) -> Result<(), Problem> {
        files::refuse_own_data_in(self.spec.settings.dir(), real)?;
        let Some(file) = file else { return Ok(()) };
        let refuse = |why| {
            Err(Problem::new(
                ErrorCode::SecretFile,
                format!("{} {why}; only a command can read it", asked.display()),
            ))
        };
        let unreadable = |error| {
            self.stream
                .check()
                .err()
                .unwrap_or_else(|| files::io_problem("read", asked, error))
        };
        let metadata = file.metadata().map_err(unreadable)?;
        if paths.into_iter().any(secret::has_secret_name)
            || self
                .holds_secret(paths, file, metadata.len())
                .map_err(unreadable)?
        {
            return refuse("holds secrets");
        }
        if metadata.nlink() > 1 {
            refuse("has hard links, whose names may mark it as secret")
        } else {
            Ok(())
        }
    }

    fn may_write(&self, paths @ [asked, real]: [&Path; 2]) -> Result<(), Problem> {
        files::refuse_own_data_in(self.spec.settings.dir(), real)?;
        let protection = self
            .protections
            .as_ref()
            .and_then(|listed| paths.into_iter().find_map(|path| listed.of(path)));
        protection.map_or(Ok(()), |what| {
            let why = format!(
                "{} bears on {what}, so nothing was written; add --allow-protected",
                asked.display()
            );
            Err(Problem::new(ErrorCode::Protected, why))
        })
    }

    fn may_replace(&self) -> bool {
        !self.keeps_existing
    }

    fn is_secret(&self, paths: [&Path; 2], start: &[u8]) -> bool {
        paths
            .into_iter()
            .any(|path| secret::is_secret_file(path, start))
            || self.is_secret_content(start)
    }

    /// The links are the operator's own.
    fn trusts_links(&self) -> bool {
        true
    }
}
