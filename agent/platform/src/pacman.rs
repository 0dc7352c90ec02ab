//! Packages through pacman, which can be listed but not changed.

use drover_proto::v1::Problem;

use crate::{packages, packages::InstalledPackage};

pub(crate) fn installed() -> Result<Vec<InstalledPackage>, Problem> {
    packages::listed_by("pacman", &["--query"])
}
