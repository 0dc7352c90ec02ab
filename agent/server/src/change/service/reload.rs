//! Finds out whether a server has taken a reload. Its unit only sends it a signal, and so succeeds
//! either way.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::Duration,
};

use super::watch::Failure;
use crate::{
    change::run::ChangeRun,
    system::{proc, systemd::Unit, validators},
    task::poll,
};

/// These start new workers for a configuration that they take, and otherwise keep the old ones.
const WITH_WORKERS: [&str; 2] = ["nginx", "haproxy"];
/// A server first tries a busy port again for some seconds, and a large configuration takes time to
/// load.
const WORKER_TIMEOUT: Duration = Duration::from_secs(20);
/// Since version 3.1 haproxy starts its worker first, and that ends if it cannot load its files or
/// get its ports.
const HAPROXY_BINDING: Duration = Duration::from_secs(2);
const NGINX_LOG: &str = "/var/log/nginx/error.log";
const MAX_LOG_BYTES: u64 = 4 << 20;

/// What is needed from before the reload to judge it afterwards.
pub(super) enum Reload {
    Workers {
        unit: String,
        master: u32,
        old: BTreeSet<u32>,
        log: Log,
    },
    Postgresql {
        unit: String,
        log: Log,
    },
}

/// A log file, and where it ended before the reload.
pub(super) struct Log {
    path: PathBuf,
    start: u64,
}

impl Log {
    fn from_now(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            start: path.metadata().map_or(0, |found| found.len()),
        }
    }

    /// Empty if the server logs elsewhere.
    fn news(&self) -> String {
        let read = || {
            let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
            file.seek(SeekFrom::Start(self.start))?;
            file.take(MAX_LOG_BYTES)
                .read_to_end(&mut bytes)
                .map(|_| bytes)
        };
        String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
    }
}

impl Reload {
    /// `None` for a server whose unit is all that there is to go by.
    pub(super) fn begin(found: &Unit) -> Option<Self> {
        let (unit, master) = (found.id().to_owned(), found.main_pid()?);
        if let Some((version, cluster)) = validators::cluster_of_unit(&unit) {
            let log = Log::from_now(Path::new(&format!(
                "/var/log/postgresql/postgresql-{version}-{cluster}.log"
            )));
            return Some(Self::Postgresql { unit, log });
        }
        let old = proc::children_of(master);
        let has_workers = WITH_WORKERS.contains(&proc::name_of(master).as_str()) && !old.is_empty();
        has_workers.then(|| Self::Workers {
            unit,
            master,
            old,
            log: Log::from_now(Path::new(NGINX_LOG)),
        })
    }

    pub(super) fn verify(&self, change: &mut ChangeRun<'_>) -> Result<(), Failure> {
        match self {
            Self::Workers {
                unit,
                master,
                old,
                log,
            } => {
                let has_new_worker = || !proc::children_of(*master).is_subset(old);
                let has_given_up = || {
                    log.news()
                        .contains(&format!("[emerg] {master}#{master}: still could not bind"))
                };
                poll(WORKER_TIMEOUT, || {
                    (has_new_worker() || has_given_up()).then_some(())
                });
                if proc::name_of(*master) == "haproxy" {
                    std::thread::sleep(HAPROXY_BINDING);
                }
                if has_new_worker() {
                    return Ok(());
                }
                let news = log.news();
                let cause = news
                    .lines()
                    .find_map(|line| line.split_once(&format!("[emerg] {master}#{master}: ")));
                let cause = cause.map_or("its log says why", |(_, cause)| cause);
                Err(Failure::of(
                    unit,
                    &format!("it kept its old configuration ({cause})"),
                ))
            }
            Self::Postgresql { unit, log } => verify_postgresql(change, unit, &log.news()),
        }
    }
}

fn verify_postgresql(change: &mut ChangeRun<'_>, unit: &str, news: &str) -> Result<(), Failure> {
    for message in news
        .lines()
        .filter_map(|line| Some(line.split_once(" LOG:  ")?.1))
    {
        if message.ends_with(" was not reloaded") && !message.starts_with("statement: ") {
            return Err(Failure::of(unit, message));
        }
        if let Some(setting) =
            message.strip_suffix(" cannot be changed without restarting the server")
        {
            change.report(&format!(
                "The new value of {setting} is not in force until {unit} is restarted."
            ));
        }
    }
    Ok(())
}
