//! The hidden folder in which a copy gathers. It outlasts an interrupted copy, for the next one to
//! resume.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use data_encoding::HEXLOWER;
use drover_proto::{ErrorCode, ids::sha256, v1::Problem};
use nix::unistd::geteuid;

use super::{file_error, folder::Folder};
use crate::resumable::ResumableStream;

/// A file by which a later copy asks an earlier one to leave. That one's operator may have crashed,
/// which it would take minutes to be sure of.
const WANTED: &str = "wanted";
const POLL: Duration = Duration::from_millis(100);
const TAKEOVER_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Staging {
    pub folder: Folder,
    above: Folder,
    name: PathBuf,
    /// This is the same folder, opened for reading and locked.
    pub lock: File,
}

impl Staging {
    /// Makes or takes over the one in `above` for copies to `root`.
    pub(super) fn claim(
        above: &Folder,
        root: &Path,
        stream: &ResumableStream,
    ) -> Result<Self, Problem> {
        let key = [
            &geteuid().as_raw().to_be_bytes(),
            root.as_os_str().as_bytes(),
        ]
        .concat();
        let name = PathBuf::from(format!(".drover-{}.part", short_digest(&key)));
        let started = Instant::now();
        while started.elapsed() < TAKEOVER_WAIT {
            if let Some(staging) =
                Self::try_claim(above, &name).map_err(|error| file_error("write", root, error))?
            {
                return Ok(staging);
            }
            stream.check()?;
            thread::sleep(POLL);
        }
        Err(Problem::new(
            ErrorCode::Busy,
            format!(
                "another copy is still writing {}; try again when it has ended",
                root.display()
            ),
        ))
    }

    fn try_claim(above: &Folder, name: &Path) -> io::Result<Option<Self>> {
        match DirBuilder::new().mode(0o700).create(above.at(name)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let folder = above.enter(name)?;
        let lock = File::open(folder.at("."))?;
        // Its name can be foreseen, so in a folder such as /tmp anyone could have made it.
        let metadata = lock.metadata()?;
        if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other(format!(
                "{} beside it is not this user's alone; remove that",
                name.display()
            )));
        }
        if lock.try_lock().is_err() || lock.metadata()?.nlink() == 0 {
            // The earlier copy may just have removed the folder. The caller tries again either way.
            let _ = File::create(folder.at(WANTED));
            return Ok(None);
        }
        // The file is there only if this copy had to wait.
        let _ = fs::remove_file(folder.at(WANTED));
        Ok(Some(Self {
            folder,
            above: above.enter("".as_ref())?,
            name: name.to_owned(),
            lock,
        }))
    }

    /// Does `work`, and meanwhile closes the stream if a later copy wants this folder.
    pub(super) fn yielding<T>(&self, stream: &ResumableStream, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    if self.folder.at(WANTED).exists() {
                        stream.close(Problem::new(
                            ErrorCode::Superseded,
                            "a later copy to the same place has taken over",
                        ));
                    }
                }
            });
            work()
        })
    }

    /// Where the file with this path in the copy is gathered.
    pub(super) fn part(&self, path: &[u8]) -> PathBuf {
        self.folder.at(short_digest(path))
    }

    pub(super) fn open_part(&self, path: &[u8], afresh: bool) -> io::Result<File> {
        if afresh {
            // Usually there is none. If one stays, creating the new one fails.
            let _ = fs::remove_file(self.part(path));
        }
        File::options()
            .read(true)
            .append(true)
            .create_new(afresh)
            .mode(0o600)
            .open(self.part(path))
    }

    pub(super) fn remove(self) {
        // The copy's outcome stands, and the next copy to this place takes over what is left.
        let _ = fs::remove_dir_all(self.above.at(&self.name));
    }

    pub(super) fn remove_if_empty(self) {
        // This is meant to fail if the folder holds anything.
        let _ = fs::remove_dir(self.above.at(&self.name));
    }
}

fn short_digest(bytes: &[u8]) -> String {
    HEXLOWER.encode(&sha256(bytes)[..16])
}
