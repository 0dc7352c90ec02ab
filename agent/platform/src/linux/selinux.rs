//! SELinux's labels on files.

use std::path::Path;

use drover_proto::v1::Problem;

use crate::program::{Program, is_installed};

/// It is there only while the kernel runs SELinux.
const SELINUX: &str = "/sys/fs/selinux/enforce";

/// Gives a path the security label that the machine's policy wants for its name, if there is a
/// policy.
pub fn apply_default_label(path: &Path) -> Result<(), Problem> {
    if Path::new(SELINUX).exists() && is_installed("restorecon") {
        Program::new("restorecon", [path]).output()?;
    }
    Ok(())
}
