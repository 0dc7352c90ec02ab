//! Reads the present state of a subject.

use std::{cell::OnceCell, path::Path};

use data_encoding::BASE64;
use drover_ops::change::ServiceVerb;
use drover_platform::packages::KnownPackages;
use drover_proto::{limits::MAX_FILE_BYTES, v1::Problem};

use crate::{
    change::{
        inspect::members::Members,
        record::{Baseline, Condition, Subject},
    },
    files,
    files::{PinnedPath, public},
    task::Task,
};

const KEPT_CONTENT_BYTES: usize = 256 << 10;

/// It asks for the list of packages only once, however many of them it observes.
pub(crate) struct Observer<'a> {
    task: &'a Task,
    packages: OnceCell<Result<KnownPackages, Problem>>,
}

impl<'a> Observer<'a> {
    pub(crate) fn new(task: &'a Task) -> Self {
        Self {
            task,
            packages: OnceCell::new(),
        }
    }

    pub(crate) fn observe(&self, subject: &Subject) -> Baseline {
        let mut baseline = Baseline {
            version: Baseline::VERSION,
            subject: subject.clone(),
            job: self.task.spec.job.clone(),
            condition: Condition::Unknown(String::new()),
            content: None,
            owner: String::new(),
            is_secret: false,
            is_written: false,
            is_public: false,
            is_hidden: false,
        };
        let read = match subject {
            Subject::Path(path) => self.read_path(path, &mut baseline),
            Subject::Service(name) => self.read_service(name),
            Subject::Package(name) => self.read_package(name),
        };
        baseline.condition = read.unwrap_or_else(|problem| Condition::Unknown(problem.message));
        if let Subject::Path(path) = subject {
            baseline.is_public = public::is_public(path);
            baseline.is_hidden = !public::can_list(path);
        }
        baseline
    }

    /// Also gives the baseline the file's content, unless that is secret or large.
    fn read_path(&self, path: &Path, baseline: &mut Baseline) -> Result<Condition, Problem> {
        let place = PinnedPath::exactly(path)?;
        let found = place.find(MAX_FILE_BYTES)?;
        baseline.is_secret = files::is_secret(self.task, path, &place, &found);
        if found.content.len() <= KEPT_CONTENT_BYTES && !baseline.is_secret {
            baseline.content = Some(BASE64.encode(&found.content));
        }
        Ok(Condition::Path(found.stamp))
    }

    fn read_service(&self, name: &str) -> Result<Condition, Problem> {
        let services = self.task.services;
        let service = services.read(name)?;
        let running = service.is_running();
        let down = if running {
            Members::of(services, &service, ServiceVerb::Start, None)?.out_of_state()
        } else {
            Vec::new()
        };
        Ok(Condition::Service {
            running,
            boot: service.boot_state,
            down,
        })
    }

    fn read_package(&self, name: &str) -> Result<Condition, Problem> {
        let known = self
            .packages
            .get_or_init(|| self.task.packages.known())
            .as_ref()
            .map_err(Problem::clone)?;
        Ok(Condition::Package {
            installed: known.is_installed(name),
        })
    }
}
