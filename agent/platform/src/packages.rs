//! Packages, and the manager that installs them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::SystemTime,
};

use drover_ops::change::PackageVerb;
use drover_proto::v1::Problem;
use serde::Serialize;

use crate::{
    program,
    program::{Finished, Program},
};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct InstalledPackage {
    pub name: String,
    pub version: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Package {
    pub version: String,
    pub installed: bool,
    /// It is installed or half so. Otherwise only its configuration is left.
    pub present: bool,
}

/// Every package that a manager has a record of, by name.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct KnownPackages(pub BTreeMap<String, Package>);

impl KnownPackages {
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_installed(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|package| package.installed)
    }

    /// Whether it is installed, or half so.
    pub fn is_present(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|package| package.present)
    }

    /// Names the packages that differ in `other`. One that both know comes twice.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        self.0
            .keys()
            .chain(other.0.keys())
            .filter(|name| self.0.get(*name) != other.0.get(*name))
    }
}

/// What a manager would do. Each list is sorted, but for the last.
#[derive(Debug, Default, PartialEq)]
pub struct Simulation {
    /// Each is a name and a version.
    pub added: Vec<(String, String)>,
    /// Each is a name, the old version and the new.
    pub upgraded: Vec<(String, String, String)>,
    pub removed: Vec<String>,
    /// An earlier install left these half set up.
    pub finished: Vec<String>,
    /// These have a newer version, which the manager would not install.
    pub kept_back: Vec<String>,
}

impl Simulation {
    pub fn changes_nothing(&self) -> bool {
        self.added.is_empty()
            && self.upgraded.is_empty()
            && self.removed.is_empty()
            && self.finished.is_empty()
    }

    pub fn added_names(&self) -> impl Iterator<Item = &String> {
        self.added.iter().map(|(name, _)| name)
    }

    pub fn upgraded_names(&self) -> impl Iterator<Item = &String> {
        self.upgraded.iter().map(|(name, ..)| name)
    }
}

/// The words by which messages speak of a manager and its tools.
pub struct Terms {
    pub name: &'static str,
    /// The program that installs and removes.
    pub program: &'static str,
    /// A command that lists damaged packages.
    pub audit_command: &'static str,
    /// A command that deletes what a removed package has left.
    pub purge_command: &'static str,
    /// A command that finishes setting up the package whose name follows it.
    pub configure_command: &'static str,
    /// A command that lets a held package change again.
    pub unhold_command: &'static str,
}

/// Reads and changes packages. An upgrade with no names is of everything.
///
/// Nothing here purges, because a package's purge script may delete data that was there before the
/// package.
pub trait PackageManager: Sync {
    fn terms(&self) -> &'static Terms;

    /// Fails if the machine does not have this manager.
    fn known(&self) -> Result<KnownPackages, Problem>;

    /// Gives the name under which [`known`](Self::known) has a package.
    fn plain_name(&self, name: &str) -> String;

    /// Whether a source has a package of this very name, and not only one that provides it.
    fn is_offered(&self, name: &str) -> Result<bool, Problem>;

    /// Lists the packages that an admin has forbidden to change.
    fn held(&self) -> Result<Vec<String>, Problem>;

    /// Lists the packages that somebody has asked for by name.
    fn asked_for(&self) -> Result<Vec<String>, Problem>;

    /// Lists the packages that were installed only because others need them.
    fn dependencies(&self) -> Result<Vec<String>, Problem>;

    /// Lists these, and the installed packages that they need or recommend, directly or not.
    fn with_all_they_need(&self, names: &[String]) -> Result<Vec<String>, Problem>;

    /// Fails if the manager is in a state in which it refuses all work, and which a simulation
    /// passes over.
    fn check_ready(&self) -> Result<(), Problem>;

    fn simulate(&self, verb: PackageVerb, names: &[String]) -> Result<Simulation, Problem>;

    /// Fetches what the action needs, and installs nothing.
    fn download(
        &self,
        verb: PackageVerb,
        names: &[String],
        cancel: &dyn Fn() -> Result<(), Problem>,
    ) -> Result<Finished, Problem>;

    /// It cannot be cancelled, since a package must not be left half done. A file that an admin has
    /// edited is kept.
    fn carry_out(
        &self,
        verb: PackageVerb,
        names: &[String],
        may_remove: bool,
    ) -> Result<Finished, Problem>;

    /// Lists every path in these packages, which are given by name and version and have been
    /// downloaded.
    fn paths_in_downloads(&self, packages: &[(String, String)]) -> Result<Vec<PathBuf>, Problem>;

    /// Lists every path in these installed packages.
    fn paths_in_installed(&self, names: &[String]) -> Result<Vec<PathBuf>, Problem>;

    /// Whether it has fetched any list of what its sources offer.
    fn has_lists(&self) -> bool;

    /// Says when a source was last added, removed or edited.
    fn sources_changed(&self) -> Option<SystemTime>;

    fn refresh_lists(&self, cancel: &dyn Fn() -> Result<(), Problem>) -> Result<(), Problem>;

    /// Describes the process that holds a lock which installing needs.
    fn lock_holder(&self) -> Option<String>;

    /// Whether another process is refreshing the lists.
    fn is_refreshing(&self) -> bool;

    /// Lists the services that are known to run on replaced programs or libraries.
    fn services_to_restart(&self) -> Result<Vec<String>, Problem>;

    /// Whether the path bears on what the manager would do.
    fn is_configuration(&self, path: &Path) -> bool;

    /// The paths in which the manager keeps its own records.
    fn own_data(&self) -> &'static [&'static str];
}

/// Finds and removes Drover's own packages, which needs no source.
pub trait PackageFormat: Sync {
    fn has(&self, name: &str) -> bool;

    /// Removes the package with its configuration.
    fn purge(&self, name: &str) -> Result<(), Problem>;
}

/// Runs a program that prints a name and a version on each line. Without the program, nothing is
/// installed.
pub(crate) fn listed_by(
    program: &str,
    arguments: &[&str],
) -> Result<Vec<InstalledPackage>, Problem> {
    if !program::is_installed(program) {
        return Ok(Vec::new());
    }
    let printed = Program::new(program, arguments).output()?;
    Ok(printed
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, version)| InstalledPackage {
            name: name.to_owned(),
            version: version.to_owned(),
        })
        .collect())
}
