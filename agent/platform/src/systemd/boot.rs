//! Rebooting, the unit that keeps a lockout guard alive, and the scope in which commands run.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use drover_host::private_file;
use drover_proto::{ErrorCode, ids, v1::Problem};

use super::{
    systemctl::{Systemd, UNITS, is_booted, systemctl},
    unit,
};
use crate::{init::Init, program::Program, services::ServiceFiles, users};

const GUARD_PREFIX: &str = "drover-guard-";
const GUARD_WANTED_BY: &str = "multi-user.target";

const LOGIND: [&str; 3] = [
    "org.freedesktop.login1",
    "/org/freedesktop/login1",
    "org.freedesktop.login1.Manager",
];

impl Init for Systemd {
    fn check_may_reboot(&self) -> Result<(), Problem> {
        if unit::read("reboot.target")?
            .boot_state
            .starts_with("masked")
        {
            return Err(Problem::new(
                ErrorCode::RebootRefused,
                "reboot.target is masked, so the node cannot reboot; unmask it first",
            ));
        }
        if users::is_root() {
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

    fn reboot(&self) -> Result<(), Problem> {
        systemctl(&["reboot"]).output()?;
        Ok(())
    }

    fn is_shutting_down(&self) -> bool {
        is_booted()
            && systemctl(&["is-system-running"])
                .run()
                .is_ok_and(|ran| ran.stdout.trim() == "stopping")
    }

    fn can_install_services(&self) -> bool {
        is_booted() && users::is_root()
    }

    fn install_guard(&self, name: &str, argv: &[String]) -> Result<(), Problem> {
        let command: Vec<String> = argv.iter().map(|word| self.quote(word)).collect();
        let text = format!(
            "[Unit]\nDescription=Undoes a Drover change unless it is confirmed\n\
             After=network.target\n\n\
             [Service]\nType=exec\nExecStart={}\nRestart=on-failure\nRestartSec=2\n",
            command.join(" ")
        );
        let guard = GuardUnit::named(name);
        if let Err(error) = guard.write(&text) {
            let why = format!("cannot write {}: {error}", guard.file.display());
            return Err(Problem::new(ErrorCode::GuardFailed, why));
        }
        systemctl(&["start", "--", &guard.name]).output()?;
        Ok(())
    }

    fn remove_guard(&self, name: &str) {
        let guard = GuardUnit::named(name);
        // A guard that stays finds its change ended at the next boot, and removes itself then.
        let _ = fs::remove_file(guard.link());
        let _ = fs::remove_file(&guard.file);
    }

    fn guards(&self) -> Vec<String> {
        let Ok(units) = fs::read_dir(UNITS) else {
            return Vec::new();
        };
        units
            .flatten()
            .flat_map(|unit| unit.file_name().into_string())
            .filter(|unit| unit.starts_with(GUARD_PREFIX))
            .collect()
    }

    /// The scope is delegated, so that cgroups may be made in it.
    fn outside_own_service(&self) -> Option<Command> {
        if !is_booted() {
            return None;
        }
        let mut command = Command::new("systemd-run");
        if fs::read_to_string("/proc/self/cgroup").is_ok_and(|cgroups| cgroups.contains("/user@"))
            && !users::is_root()
        {
            command.arg("--user");
        }
        command.args([
            "--scope",
            "--quiet",
            "--collect",
            "--no-ask-password",
            "--property=Delegate=yes",
        ]);
        command
            .arg("--description=Commands run by Drover")
            .arg(format!("--unit=drover-commands-{}", &ids::secret()[..8]));
        Some(command)
    }
}

struct GuardUnit {
    name: String,
    file: PathBuf,
    wants_folder: PathBuf,
}

impl GuardUnit {
    fn named(name: &str) -> Self {
        let name = format!("{GUARD_PREFIX}{name}.service");
        Self {
            file: Path::new(UNITS).join(&name),
            wants_folder: Path::new(UNITS).join(format!("{GUARD_WANTED_BY}.wants")),
            name,
        }
    }

    /// The link that starts it at boot.
    fn link(&self) -> PathBuf {
        self.wants_folder.join(&self.name)
    }

    fn write(&self, text: &str) -> io::Result<()> {
        private_file::write(&self.file, text.as_bytes())?;
        fs::create_dir_all(&self.wants_folder)?;
        symlink(&self.file, self.link())?;
        fs::File::open(&self.wants_folder)?.sync_all()
    }
}
