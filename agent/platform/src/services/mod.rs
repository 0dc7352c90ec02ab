//! Services, and the manager that runs them.

mod service;

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, v1::Problem};
use serde::Serialize;
pub use service::{Activity, Daemon, LastRun, Relations, Service, ServiceKind};

/// One row of a list of services.
#[derive(Serialize)]
pub struct ListedService {
    pub name: String,
    /// The state in one word, such as `active` or `inactive`.
    pub active: String,
    /// The manager's own, finer word.
    pub state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// All that a manager needs in order to be looked at.
pub trait ServiceLister {
    fn list(&self) -> Result<Vec<ListedService>, Problem>;

    /// Lists what has failed, and what the manager is about to start again after it has ended.
    fn list_failed(&self) -> Result<Vec<ListedService>, Problem>;
}

/// Reads and changes services. A name may be any that the manager accepts, such as an alias.
pub trait ServiceManager: ServiceLister + Sync {
    /// What messages call it.
    fn name(&self) -> &'static str;

    /// Whether it runs this machine.
    fn is_present(&self) -> bool;

    /// A service that does not exist is no error here, and says so itself.
    fn read(&self, name: &str) -> Result<Service, Problem>;

    /// Lists what is active, and nothing if the manager is not present.
    fn active(&self) -> Result<BTreeSet<String>, Problem>;

    fn failed(&self) -> Result<BTreeSet<String>, Problem>;

    /// Gives each loaded service a text that changes when it starts or stops.
    fn run_stamps(&self) -> Result<BTreeMap<String, String>, Problem>;

    /// Lists the services that the manager may start or stop together with this one.
    fn tied_to(&self, name: &str) -> Result<Vec<String>, Problem>;

    /// Finds the service that a process belongs to.
    fn owner_of(&self, pid: u32) -> Option<String>;

    /// Says what the service's daemon is called, as far as the service's name shows: `sshd` for
    /// ssh, but not the `java` that runs tomcat.
    fn daemon_name(&self, service: &Service) -> Result<String, Problem>;

    /// Whether it counts as enabled although enabling it would still change something.
    fn is_partly_enabled(&self, service: &Service) -> Result<bool, Problem>;

    /// Finds out, without trying, whether the manager would refuse the action whatever is done to
    /// other services first. It may return a note for the preview.
    fn check_possible(
        &self,
        verb: ServiceVerb,
        service: &Service,
    ) -> Result<Option<String>, Problem>;

    /// Returns when the manager is done with this service, which need not hold for those tied to
    /// it.
    fn act(&self, verb: ServiceVerb, name: &str) -> Result<(), Problem>;

    /// Restarts these and starts nothing else, where [`act`](Self::act) also starts what they want.
    fn restart_only(&self, names: &[&str]) -> Result<(), Problem>;

    /// How long the manager may take over one action.
    fn action_timeout(&self) -> Duration;

    /// Lets a service start that has been started too often, as by crashes or a run of changes.
    fn clear_failure(&self, name: &str);

    /// Has the manager remember how the service's last run went, until the result is dropped.
    fn keep_loaded(&self, name: &str) -> Result<Box<dyn Any>, Problem>;

    /// Has the manager read the files that define services again.
    fn reread_definitions(&self) -> Result<(), Problem>;

    /// As [`read`](Self::read), for a service that must exist.
    fn existing(&self, name: &str) -> Result<Service, Problem> {
        let service = self.read(name)?;
        if !service.exists {
            let why = format!("there is no service {name}; `drover look SEL services` lists them");
            return Err(Problem::new(ErrorCode::NoSuchService, why));
        }
        Ok(service)
    }

    /// Gives the name that is the same under every alias, or else `name` itself.
    fn main_name(&self, name: &str) -> String {
        self.read(name)
            .map_or_else(|_| name.to_owned(), |service| service.name)
    }
}

/// Knows which files define services, and what changing one means to the manager.
pub trait ServiceFiles: Sync {
    /// The folder in which an admin's own definitions go.
    fn admin_folder(&self) -> &'static Path;

    /// The folders that hold definitions, the one that wins first.
    fn folders(&self) -> &'static [&'static str];

    /// Whether the path may bear on how any service is run.
    fn is_configuration(&self, path: &Path) -> bool;

    /// Finds the service that this file defines, or adds to.
    fn service_defined_by<'a>(&self, path: &'a Path) -> Option<&'a str>;

    /// Whether a package's file at this path is the service's definition.
    fn is_packaged_definition(&self, path: &Path, name: &str) -> bool;

    /// Whether the manager would overlook a change to this path until it rereads its definitions.
    /// `stays` is whether something is at the path afterwards.
    fn needs_rereading(&self, path: &Path, stays: bool) -> bool;

    /// Lists the admin's links to a service, which disabling it deletes, and the folders that they
    /// are in.
    fn links_to(&self, name: &str) -> BTreeSet<PathBuf>;

    /// Lists a template's active instances, or else the service itself.
    fn instances_of(&self, name: &str) -> Vec<String>;

    /// Quotes one word of the command in a definition.
    fn quote(&self, word: &str) -> String;
}
