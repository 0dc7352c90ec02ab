//! Init scripts, whose units systemd holds to be active whatever becomes of their daemons.

use drover_proto::v1::Problem;

use crate::program::Program;

/// Asks the script itself, since some have no daemon at all. This is false for a path that is no
/// init script.
pub(super) fn says_it_is_down(path: &str) -> Result<bool, Problem> {
    if !path.starts_with("/etc/init.d/") {
        return Ok(false);
    }
    // Without these the script would only ask systemd. The second is the older name.
    let status = Program::new("env", [path, "status"])
        .env("SYSTEMCTL_SKIP_REDIRECT", "1")
        .env("_SYSTEMCTL_SKIP_REDIRECT", "1");
    let ran = status.merged().run()?;
    // The LSB gives these codes to a program that does not run. A script without `status` may use
    // them too.
    Ok(matches!(ran.status.code(), Some(1..=3)) && !ran.stdout.to_lowercase().contains("usage"))
}
