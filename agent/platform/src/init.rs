//! What the agent needs of the program that boots the machine and shuts it down.

use std::process::Command;

use drover_proto::v1::Problem;

pub trait Init: Sync {
    /// Finds out, without trying, whether a reboot would be refused, or this init system does not
    /// run the machine.
    fn check_may_reboot(&self) -> Result<(), Problem>;

    fn reboot(&self) -> Result<(), Problem>;

    fn is_shutting_down(&self) -> bool;

    /// Whether this process may add services, guards among them.
    fn can_install_services(&self) -> bool;

    /// Has `argv` run now, again if it fails, and at every boot, until
    /// [`remove_guard`](Self::remove_guard).
    fn install_guard(&self, name: &str, argv: &[String]) -> Result<(), Problem>;

    /// Leaves the guard's process running, which may be the caller.
    fn remove_guard(&self, name: &str);

    /// Lists the services of the guards that are installed.
    fn guards(&self) -> Vec<String>;

    /// A command that runs its further arguments outside the agent's service, so that stopping the
    /// agent spares them. Without one, they need no such help or can get none.
    fn outside_own_service(&self) -> Option<Command>;
}
