//! Services, rebooting, and the unit that keeps a lockout guard alive.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    fs,
    io::{self, Read},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use drover_host::private_file;
use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};

use super::{init_script, program::Program};

pub(crate) const UNITS: &str = "/etc/systemd/system";
const GUARD_WANTED_BY: &str = "multi-user.target";
/// Longer than systemd's own default of 90 s, so that its verdict comes first.
pub(crate) const JOB_TIMEOUT: Duration = Duration::from_secs(120);
const PROPERTIES: &str = "--property=Id,Names,Description,LoadState,ActiveState,SubState,UnitFileState,Type,\
     RemainAfterExit,Result,MainPID,NRestarts,CanReload,NeedDaemonReload,Job,ReloadResult,\
     LoadError,ConditionResult,ConditionTimestampMonotonic,RefuseManualStart,RefuseManualStop,\
     ConsistsOf,BoundBy,PropagatesReloadTo,Wants,Requires,WantedBy,RequiredBy,TriggeredBy,\
     Triggers,Accept,SourcePath,LastTriggerUSecMonotonic,ActiveExitTimestampMonotonic,\
     ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic,ExecMainCode,ExecMainStatus,\
     PIDFile";

pub(crate) fn is_present() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

pub(crate) fn require() -> Result<(), Problem> {
    let absent = || {
        Problem::new(
            ErrorCode::Unsupported,
            "systemd does not run this node; use a command instead",
        )
    };
    is_present().then_some(()).ok_or_else(absent)
}

fn systemctl<'a>(arguments: &[&str]) -> Program<'a> {
    Program::new(
        "systemctl",
        ["--no-pager", "--no-ask-password"].iter().chain(arguments),
    )
}

/// The service that this process belongs to.
pub(crate) fn own_service() -> Option<String> {
    service_of(std::process::id())
}

pub(crate) fn service_of(pid: u32) -> Option<String> {
    let membership = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    membership
        .rsplit(['/', '\n'])
        .find(|part| part.ends_with(".service"))
        .map(str::to_owned)
}

pub(crate) struct Unit(BTreeMap<String, String>);

/// Takes the place of systemd's `exited`, for a unit that it holds to be active although its daemon
/// has ended.
const DAEMON_GONE: &str = "its daemon has ended";

impl Unit {
    pub(crate) fn read(name: &str) -> Result<Self, Problem> {
        require()?;
        let shown = systemctl(&["show", PROPERTIES, "--", name]).output()?;
        let properties = shown.lines().filter_map(|line| line.split_once('='));
        let mut unit = Self(
            properties
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
        );
        // For an init script, only this asks the script's own links.
        if unit.boot_state() == "generated" {
            let state = systemctl(&["is-enabled", "--", unit.id()]).run()?.stdout;
            unit.0
                .insert("UnitFileState".to_owned(), state.trim().to_owned());
        }
        if unit.has_exited() && init_script::says_it_is_down(unit.get("SourcePath"))? {
            unit = unit.expecting_daemon();
        }
        Ok(unit)
    }

    /// For a unit that is known to run a daemon when all is well.
    pub(crate) fn expecting_daemon(mut self) -> Self {
        if self.has_exited() {
            self.0.insert("SubState".to_owned(), DAEMON_GONE.to_owned());
        }
        self
    }

    /// It is active with no process, as `RemainAfterExit` allows. systemd gives every init script
    /// that setting.
    fn has_exited(&self) -> bool {
        self.get("SubState") == "exited"
    }

    pub(crate) fn has_daemon(&self) -> bool {
        self.get("SubState") == "running" && self.id().ends_with(".service") && !self.is_one_shot()
    }

    pub(crate) fn has_lost_daemon(&self) -> bool {
        self.get("SubState") == DAEMON_GONE
    }

    /// Nobody has stopped it, and yet it does not run.
    pub(crate) fn is_down(&self) -> bool {
        self.get("ActiveState") == "failed"
            || self.get("SubState").starts_with("auto-restart")
            || self.has_lost_daemon()
    }

    /// systemd was stopping it before its daemon ended. It forgets this of an inactive unit that no
    /// other refers to.
    pub(crate) fn was_told_to_stop(&self) -> bool {
        let [began, left, ended] = ["ExecMainStart", "ActiveExit", "ExecMainExit"].map(|event| {
            self.get(&format!("{event}TimestampMonotonic"))
                .parse::<u64>()
                .unwrap_or(0)
        });
        // One that outlasts its process is inactive only by order.
        let outlasts =
            self.get("RemainAfterExit") == "yes" && self.get("ActiveState") == "inactive";
        let was_killed = matches!(self.get("Result"), "watchdog" | "oom-kill");
        self.is_stopped() && !was_killed && (outlasts || began < left && left < ended)
    }

    /// It has ended without a failure, and systemd no longer knows how, as happens to a unit that
    /// is disabled.
    pub(crate) fn is_forgotten(&self) -> bool {
        self.get("ActiveState") == "inactive" && self.get("ActiveExitTimestampMonotonic") == "0"
    }

    /// Its daemon has exited with 0, as after `pg_ctlcluster stop`. systemd may call the unit
    /// failed all the same.
    pub(crate) fn has_ended_cleanly(&self) -> bool {
        const EXITED: &str = "1";
        let has_run = self.get("ActiveExitTimestampMonotonic") != "0";
        self.is_stopped()
            && has_run
            && self.get("ExecMainCode") == EXITED
            && self.get("ExecMainStatus") == "0"
    }

    /// It has failed, and not in the course of a stop.
    pub(crate) fn has_crashed(&self) -> bool {
        self.get("ActiveState") == "failed"
            && !self.only_runs_once()
            && !self.was_told_to_stop()
            && !self.has_ended_cleanly()
    }

    /// What its daemon is called, as far as the unit's name shows: `sshd` for ssh, but not the
    /// `java` that runs tomcat.
    pub(crate) fn daemon_name(&self) -> Result<String, Problem> {
        let stem = self.id().trim_end_matches(".service");
        // It reads `{ path=/usr/sbin/sshd ; argv[]=…`.
        let command =
            systemctl(&["show", "--property=ExecStart", "--value", "--", self.id()]).output()?;
        let program = command
            .split(' ')
            .nth(1)
            .and_then(|path| path.rsplit('/').next());
        Ok(program
            .filter(|name| *name == format!("{stem}d"))
            .unwrap_or(stem)
            .to_owned())
    }

    /// Empty if it names none.
    pub(crate) fn pid_file(&self) -> &Path {
        Path::new(self.get("PIDFile"))
    }

    pub(crate) fn starts_a_service_for_each_connection(&self) -> bool {
        self.get("Accept") == "yes"
    }

    pub(crate) fn is_timer_that_never_fired(&self) -> bool {
        self.get("LastTriggerUSecMonotonic") == "0"
    }

    /// A socket that hands all of its connections to one service.
    pub(crate) fn is_shared_socket(&self) -> bool {
        self.get("Accept") == "no"
    }

    fn get(&self, property: &str) -> &str {
        self.0.get(property).map_or("", String::as_str)
    }

    pub(crate) fn id(&self) -> &str {
        self.get("Id")
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.get("Names")
            .split(' ')
            .chain([self.id()])
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect()
    }

    pub(crate) fn exists(&self) -> bool {
        self.get("LoadState") != "not-found"
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.get("ActiveState"), "active" | "reloading") && !self.has_lost_daemon()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        matches!(self.get("ActiveState"), "inactive" | "failed")
    }

    /// systemd has yet to finish something that it was told to do with it.
    pub(crate) fn has_job(&self) -> bool {
        !self.get("Job").is_empty()
    }

    pub(crate) fn is_one_shot(&self) -> bool {
        self.get("Type") == "oneshot"
    }

    /// A one-shot service is inactive again once it has done its work.
    pub(crate) fn has_done_its_work(&self) -> bool {
        self.only_runs_once() && self.get("Result") == "success" && !self.was_skipped()
    }

    /// Its last start did nothing, because one of its `Condition…=` settings was not met.
    pub(crate) fn was_skipped(&self) -> bool {
        self.get("ConditionResult") == "no" && self.get("ConditionTimestampMonotonic") != "0"
    }

    pub(crate) fn is_masked(&self) -> bool {
        self.get("LoadState") == "masked" || self.boot_state().starts_with("masked")
    }

    /// Why systemd cannot use its file.
    pub(crate) fn load_error(&self) -> Option<&str> {
        // The property is the error's name, and then its message in quotes.
        let message = self
            .get("LoadError")
            .split_once(' ')
            .map_or("", |(_, message)| message.trim_matches('"'));
        matches!(self.get("LoadState"), "bad-setting" | "error").then_some(message)
    }

    /// Whether it may be started or stopped only on behalf of another unit.
    pub(crate) fn refuses(&self, verb: ServiceVerb) -> bool {
        let (start, stop) = (
            self.get("RefuseManualStart") == "yes",
            self.get("RefuseManualStop") == "yes",
        );
        match verb {
            ServiceVerb::Start => start,
            ServiceVerb::Stop => stop,
            ServiceVerb::Restart => start || stop,
            _ => false,
        }
    }

    pub(crate) fn last_reload_failed(&self) -> bool {
        !matches!(self.get("ReloadResult"), "" | "success")
    }

    /// The units that these properties list, such as `Wants`.
    pub(crate) fn related(&self, properties: &[&str]) -> BTreeSet<String> {
        let words = properties
            .iter()
            .flat_map(|property| self.get(property).split_whitespace());
        // A name with a backslash in it is quoted as for a shell.
        words
            .map(|word| word.trim_matches('"').replace("\\\\", "\\"))
            .collect()
    }

    /// Starting it runs a program to its end, and leaves nothing to stop.
    pub(crate) fn only_runs_once(&self) -> bool {
        self.get("Type") == "oneshot" && self.get("RemainAfterExit") != "yes"
    }

    /// Rises when systemd starts it again after a crash.
    pub(crate) fn restarts(&self) -> &str {
        self.get("NRestarts")
    }

    pub(crate) fn can_reload(&self) -> bool {
        self.get("CanReload") == "yes"
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.get("NeedDaemonReload") == "yes"
    }

    /// `enabled`, `disabled`, `static`, `masked` and so on.
    pub(crate) fn boot_state(&self) -> &str {
        self.get("UnitFileState")
    }

    /// systemd calls a unit enabled if any link wants it, even if those that enabling it would make
    /// are missing.
    pub(crate) fn is_only_partly_enabled(&self) -> Result<bool, Problem> {
        if self.boot_state() != "enabled" {
            return Ok(false);
        }
        let mut targets = Vec::new();
        for line in systemctl(&["cat", "--", self.id()]).run()?.stdout.lines() {
            match line.trim().strip_prefix("WantedBy=").map(str::trim) {
                Some("") => targets.clear(),
                Some(names) => targets.extend(names.split_whitespace().map(str::to_owned)),
                None => {}
            }
        }
        // A name with a specifier in it cannot be looked up.
        let link = |target: &String| {
            Path::new(UNITS)
                .join(format!("{target}.wants"))
                .join(self.id())
        };
        Ok(targets
            .iter()
            .any(|target| !target.contains(['%', '\\']) && !link(target).is_symlink()))
    }

    pub(crate) fn run_state(&self) -> String {
        format!("{} ({})", self.get("ActiveState"), self.get("SubState"))
    }

    pub(crate) fn main_pid(&self) -> Option<u32> {
        self.get("MainPID").parse().ok().filter(|pid| *pid > 0)
    }

    pub(crate) fn describe(&self) -> Value {
        json!({
            "name": self.id(), "active": self.get("ActiveState"), "state": self.get("SubState"), "boot": self.boot_state(),
            "pid": self.main_pid(), "description": self.get("Description"),
        })
    }
}

pub(crate) fn list_services() -> Result<Vec<Value>, Problem> {
    require()?;
    let listed = systemctl(&[
        "list-units",
        "--type=service",
        "--all",
        "--plain",
        "--no-legend",
        "--full",
    ])
    .output()?;
    let rows = listed.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        [name, load, active, state, description @ ..] if *load != "not-found" => {
            Some(json!({"name": name, "active": active, "state": state, "description": description.join(" ")}))
        }
        _ => None,
    });
    Ok(rows.collect())
}

/// For each loaded service, a text that changes when it starts or stops.
pub(crate) fn service_stamps() -> Result<BTreeMap<String, String>, Problem> {
    let shown = systemctl(&[
        "show",
        "--property=Id,InvocationID,ActiveState",
        "--",
        "*.service",
    ])
    .output()?;
    let stamp = |block: &str| {
        Some((
            block
                .lines()
                .find_map(|line| line.strip_prefix("Id="))?
                .to_owned(),
            block.trim().to_owned(),
        ))
    };
    Ok(shown.split("\n\n").filter_map(stamp).collect())
}

pub(crate) fn failed_units() -> Result<BTreeSet<String>, Problem> {
    let listed = systemctl(&[
        "list-units",
        "--state=failed",
        "--plain",
        "--no-legend",
        "--full",
    ])
    .output()?;
    Ok(listed
        .lines()
        .filter_map(|line| line.split_whitespace().next())
        .map(str::to_owned)
        .collect())
}

pub(crate) fn order(verb: ServiceVerb, unit: &str) -> Result<(), Problem> {
    systemctl(&[verb.name(), "--", unit])
        .timeout(JOB_TIMEOUT)
        .output()
        .map(drop)
}

/// An ordinary restart also starts whatever a unit wants.
pub(crate) fn restart_only<'a>(units: impl Iterator<Item = &'a str>) -> Result<(), Problem> {
    let arguments: Vec<&str> = ["restart", "--job-mode=ignore-requirements", "--"]
        .into_iter()
        .chain(units)
        .collect();
    systemctl(&arguments)
        .timeout(JOB_TIMEOUT)
        .output()
        .map(drop)
}

/// Keeps a unit loaded until it is dropped. systemd otherwise forgets an inactive one, and with it
/// whether its last start was skipped.
pub(crate) struct KeptLoaded(Child);

impl KeptLoaded {
    /// A scope that is ordered after the unit refers to it for as long as the scope's process has
    /// its stdin.
    pub(crate) fn new(unit: &str) -> Result<Self, Problem> {
        let failed = |why: &dyn Display| {
            Problem::new(
                ErrorCode::ServiceFailed,
                format!("systemd-run cannot watch {unit}: {why}"),
            )
        };
        let mut scope = Command::new("systemd-run");
        scope.args([
            "--scope",
            "--quiet",
            "--no-ask-password",
            &format!("--property=After={unit}"),
        ]);
        scope
            .args(["--", "sh", "-c", "echo; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut kept = Self(
            scope
                .stderr(Stdio::null())
                .spawn()
                .map_err(|error| failed(&error))?,
        );
        match kept.0.stdout.as_mut().map(|said| said.read_exact(&mut [0])) {
            Some(Ok(())) => Ok(kept),
            _ => Err(failed(&"it may not make a scope; run the agent as root")),
        }
    }
}

impl Drop for KeptLoaded {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it. How it ends does not matter.
        drop(self.0.wait());
    }
}

/// A unit that has been started too often, as by crashes or a run of changes, refuses to start
/// until this is done.
pub(crate) fn forgive(unit: &str) {
    drop(systemctl(&["reset-failed", "--", unit]).run());
}

pub(crate) fn reread_units() -> Result<(), Problem> {
    systemctl(&["daemon-reload"]).output().map(drop)
}

pub(crate) fn reboot() -> Result<(), Problem> {
    systemctl(&["reboot"]).output().map(drop)
}

pub(crate) fn is_stopping() -> bool {
    is_present()
        && systemctl(&["is-system-running"])
            .run()
            .is_ok_and(|ran| ran.stdout.trim() == "stopping")
}

pub(crate) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub(crate) fn can_guard() -> bool {
    is_present() && nix::unistd::geteuid().is_root()
}

fn guard_files(unit: &str) -> [PathBuf; 2] {
    [
        Path::new(UNITS).join(unit),
        Path::new(UNITS)
            .join(format!("{GUARD_WANTED_BY}.wants"))
            .join(unit),
    ]
}

/// One word of a unit's command.
pub(crate) fn quote(word: &str) -> String {
    format!(
        "\"{}\"",
        word.escape_debug()
            .to_string()
            .replace('%', "%%")
            .replace('$', "$$")
    )
}

/// Has `argv` run now and at every boot, until [`remove_guard`].
pub(crate) fn install_guard(unit: &str, argv: &[String]) -> Result<(), Problem> {
    let command: Vec<String> = argv.iter().map(|word| quote(word)).collect();
    let text = format!(
        "[Unit]\nDescription=Undoes a Drover change unless it is confirmed\nAfter=network.target\n\n\
         [Service]\nType=exec\nExecStart={}\nRestart=on-failure\nRestartSec=2\n",
        command.join(" ")
    );
    let [file, link] = guard_files(unit);
    let write = || -> io::Result<()> {
        let wants = link.parent().unwrap_or(&link);
        private_file::write(&file, text.as_bytes())?;
        fs::create_dir_all(wants)?;
        symlink(&file, &link)?;
        fs::File::open(wants)?.sync_all()
    };
    write().map_err(|error| {
        Problem::new(
            ErrorCode::GuardFailed,
            format!("cannot write {}: {error}", file.display()),
        )
    })?;
    systemctl(&["start", "--", unit]).output().map(drop)
}

pub(crate) fn remove_guard(unit: &str) {
    guard_files(unit)
        .iter()
        .rev()
        .for_each(|file| drop(fs::remove_file(file)));
}
