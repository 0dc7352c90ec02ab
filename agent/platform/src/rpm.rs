//! Packages through rpm, which can be listed but not installed.

use drover_proto::v1::Problem;

use crate::{
    packages,
    packages::{InstalledPackage, PackageFormat},
    program::Program,
};

pub(crate) struct Rpm;

pub(crate) fn installed() -> Result<Vec<InstalledPackage>, Problem> {
    packages::listed_by(
        "rpm",
        &["--query", "--all", "--queryformat", "%{NAME} %{EVR}\\n"],
    )
}

impl PackageFormat for Rpm {
    fn has(&self, name: &str) -> bool {
        Program::new("rpm", ["--query", name]).output().is_ok()
    }

    fn purge(&self, name: &str) -> Result<(), Problem> {
        Program::new("rpm", ["--erase", name]).output()?;
        Ok(())
    }
}
