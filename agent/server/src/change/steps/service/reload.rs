//! Finds out whether a server has taken a reload. Its service only sends it a signal, and so
//! succeeds either way.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::Duration,
};

use drover_platform::{poll, processes, services::Service};

use super::watch::ServiceFailure;
use crate::{change::context::ChangeRun, validators};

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
pub(crate) enum Reload {
    Workers {
        service: String,
        master: u32,
        old: BTreeSet<u32>,
        log: Log,
    },
    Postgresql {
        service: String,
        log: Log,
    },
}

/// A log file, and where it ended before the reload.
pub(crate) struct Log {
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

    /// This is empty if the server logs elsewhere.
    fn new_text(&self) -> String {
        let read = || {
            let mut file = File::open(&self.path)?;
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(self.start))?;
            file.take(MAX_LOG_BYTES)
                .read_to_end(&mut bytes)
                .map(|_| bytes)
        };
        String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
    }
}

impl Reload {
    /// Returns `None` for a server of which the service manager knows all that can be known.
    pub(crate) fn begin(found: &Service) -> Option<Self> {
        let service = found.name.clone();
        let master = found.main_pid?;
        if let Some((version, cluster)) = validators::cluster_of_service(&service) {
            let log = Log::from_now(Path::new(&format!(
                "/var/log/postgresql/postgresql-{version}-{cluster}.log"
            )));
            return Some(Self::Postgresql { service, log });
        }
        let old = processes::children_of(master);
        let has_workers =
            WITH_WORKERS.contains(&processes::name_of(master).as_str()) && !old.is_empty();
        has_workers.then(|| Self::Workers {
            service,
            master,
            old,
            log: Log::from_now(Path::new(NGINX_LOG)),
        })
    }

    pub(crate) fn verify(&self, change: &mut ChangeRun<'_>) -> Result<(), ServiceFailure> {
        match self {
            Self::Workers {
                service,
                master,
                old,
                log,
            } => verify_workers(service, *master, old, log),
            Self::Postgresql { service, log } => {
                verify_postgresql(change, service, &log.new_text())
            }
        }
    }
}

fn verify_workers(
    service: &str,
    master: u32,
    old: &BTreeSet<u32>,
    log: &Log,
) -> Result<(), ServiceFailure> {
    let emergency = format!("[emerg] {master}#{master}: ");
    let has_new_worker = || !processes::children_of(master).is_subset(old);
    let has_given_up = || {
        log.new_text()
            .contains(&format!("{emergency}still could not bind"))
    };
    poll(WORKER_TIMEOUT, || {
        (has_new_worker() || has_given_up()).then_some(())
    });
    if processes::name_of(master) == "haproxy" {
        std::thread::sleep(HAPROXY_BINDING);
    }
    if has_new_worker() {
        return Ok(());
    }
    let logged = log.new_text();
    let cause = logged
        .lines()
        .find_map(|line| line.split_once(&emergency))
        .map_or("its log says why", |(_, cause)| cause);
    Err(ServiceFailure::of(
        service,
        &format!("it kept its old configuration ({cause})"),
    ))
}

fn verify_postgresql(
    change: &mut ChangeRun<'_>,
    service: &str,
    new_text: &str,
) -> Result<(), ServiceFailure> {
    for message in new_text
        .lines()
        .filter_map(|line| Some(line.split_once(" LOG:  ")?.1))
    {
        if message.ends_with(" was not reloaded") && !message.starts_with("statement: ") {
            return Err(ServiceFailure::of(service, message));
        }
        if let Some(setting) =
            message.strip_suffix(" cannot be changed without restarting the server")
        {
            change.report(&format!(
                "The new value of {setting} is not in force until {service} is restarted."
            ));
        }
    }
    Ok(())
}
