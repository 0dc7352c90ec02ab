//! Whether the agent may reboot the node.

use drover_proto::{ErrorCode, v1::Problem};

use super::{program::Program, systemd::Unit};

const LOGIND: [&str; 3] = [
    "org.freedesktop.login1",
    "/org/freedesktop/login1",
    "org.freedesktop.login1.Manager",
];

pub(crate) fn check_may_reboot() -> Result<(), Problem> {
    if Unit::read("reboot.target")?
        .boot_state()
        .starts_with("masked")
    {
        return Err(Problem::new(
            ErrorCode::RebootRefused,
            "reboot.target is masked, so the node cannot reboot; unmask it first",
        ));
    }
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    // polkit can allow it to another user, and logind knows whether it does.
    let asked = Program::new(
        "busctl",
        ["call"].into_iter().chain(LOGIND).chain(["CanReboot"]),
    )
    .output();
    if asked.is_ok_and(|answer| answer.trim() == r#"s "yes""#) {
        return Ok(());
    }
    let why =
        "the agent does not run as root, and its user may not reboot the node; run it as root";
    Err(Problem::new(ErrorCode::Unsupported, why))
}
