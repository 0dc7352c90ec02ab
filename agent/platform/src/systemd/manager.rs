//! Reads and changes units.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    fs,
    io::Read,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, v1::Problem};

use super::{
    obstacles,
    systemctl::{Systemd, UNITS, is_booted, list_units, require_booted, systemctl},
    unit,
};
use crate::services::{ListedService, Service, ServiceLister, ServiceManager};

/// This is longer than systemd's own default of 90 s, so that its verdict comes first.
const JOB_TIMEOUT: Duration = Duration::from_secs(120);

impl ServiceLister for Systemd {
    fn list(&self) -> Result<Vec<ListedService>, Problem> {
        list(&["--type=service", "--all"])
    }

    /// As `systemctl --failed` does, it lists every kind of unit. A service that crashes under
    /// `Restart=always` may never count as failed, and spends its time in `auto-restart`.
    fn list_failed(&self) -> Result<Vec<ListedService>, Problem> {
        list(&["--state=failed,auto-restart"])
    }
}

fn list(filters: &[&str]) -> Result<Vec<ListedService>, Problem> {
    require_booted()?;
    let arguments = [&["list-units", "--plain", "--no-legend", "--full"], filters].concat();
    let mut services = Vec::new();
    for line in systemctl(&arguments).output()?.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        // A unit that others only name is not found. So is a failed one whose file has gone.
        if let [name, load, active, state, ref description @ ..] = words[..]
            && (load != "not-found" || active == "failed")
        {
            services.push(ListedService {
                name: name.to_owned(),
                active: active.to_owned(),
                state: state.to_owned(),
                description: Some(description.join(" ")),
            });
        }
    }
    Ok(services)
}

impl ServiceManager for Systemd {
    fn name(&self) -> &'static str {
        "systemd"
    }

    fn is_present(&self) -> bool {
        is_booted()
    }

    fn read(&self, name: &str) -> Result<Service, Problem> {
        unit::read(name)
    }

    fn active(&self) -> Result<BTreeSet<String>, Problem> {
        if !self.is_present() {
            return Ok(BTreeSet::new());
        }
        list_units(&["--type=service,socket,timer,path", "--state=active"])
    }

    fn failed(&self) -> Result<BTreeSet<String>, Problem> {
        list_units(&["--state=failed"])
    }

    fn run_stamps(&self) -> Result<BTreeMap<String, String>, Problem> {
        let shown = systemctl(&[
            "show",
            "--property=Id,InvocationID,ActiveState",
            "--",
            "*.service",
        ])
        .output()?;
        let mut stamps = BTreeMap::new();
        for block in shown.split("\n\n") {
            if let Some(name) = block.lines().find_map(|line| line.strip_prefix("Id=")) {
                stamps.insert(name.to_owned(), block.trim().to_owned());
            }
        }
        Ok(stamps)
    }

    fn tied_to(&self, unit: &str) -> Result<Vec<String>, Problem> {
        let ties = "--property=Requires,Wants,BindsTo,RequiredBy,BoundBy,ConsistsOf,\
                    Conflicts,ConflictedBy";
        let listed = systemctl(&["show", "--value", ties, "--", unit]).output()?;
        Ok(listed.split_whitespace().map(str::to_owned).collect())
    }

    fn owner_of(&self, pid: u32) -> Option<String> {
        let membership = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
        membership
            .rsplit(['/', '\n'])
            .find(|part| part.ends_with(".service"))
            .map(str::to_owned)
    }

    fn daemon_name(&self, unit: &Service) -> Result<String, Problem> {
        let stem = unit.name.trim_end_matches(".service");
        // It reads `{ path=/usr/sbin/sshd ; argv[]=…`.
        let command =
            systemctl(&["show", "--property=ExecStart", "--value", "--", &unit.name]).output()?;
        let program = command
            .split(' ')
            .nth(1)
            .and_then(|path| path.rsplit('/').next());
        Ok(program
            .filter(|name| *name == format!("{stem}d"))
            .unwrap_or(stem)
            .to_owned())
    }

    /// systemd calls a unit enabled if any link wants it, even if those that enabling it would make
    /// are missing.
    fn is_partly_enabled(&self, unit: &Service) -> Result<bool, Problem> {
        if !unit.is_enabled() {
            return Ok(false);
        }
        let mut targets = Vec::new();
        for line in systemctl(&["cat", "--", &unit.name]).run()?.stdout.lines() {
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
                .join(&unit.name)
        };
        Ok(targets
            .iter()
            .any(|target| !target.contains(['%', '\\']) && !link(target).is_symlink()))
    }

    fn check_possible(&self, verb: ServiceVerb, unit: &Service) -> Result<Option<String>, Problem> {
        obstacles::check(verb, unit)
    }

    fn act(&self, verb: ServiceVerb, unit: &str) -> Result<(), Problem> {
        systemctl(&[verb.name(), "--", unit])
            .timeout(JOB_TIMEOUT)
            .output()?;
        Ok(())
    }

    fn restart_only(&self, units: &[&str]) -> Result<(), Problem> {
        let arguments = [&["restart", "--job-mode=ignore-requirements", "--"], units].concat();
        systemctl(&arguments).timeout(JOB_TIMEOUT).output()?;
        Ok(())
    }

    fn action_timeout(&self) -> Duration {
        JOB_TIMEOUT
    }

    fn clear_failure(&self, unit: &str) {
        // It fails for a unit that is not loaded, which has no failure to clear.
        let _ = systemctl(&["reset-failed", "--", unit]).run();
    }

    fn keep_loaded(&self, unit: &str) -> Result<Box<dyn Any>, Problem> {
        Ok(Box::new(KeptLoaded::new(unit)?))
    }

    fn reread_definitions(&self) -> Result<(), Problem> {
        systemctl(&["daemon-reload"]).output()?;
        Ok(())
    }
}

/// Keeps a unit loaded until it is dropped. systemd otherwise forgets an inactive one, and with it
/// whether its last start was skipped.
struct KeptLoaded(Child);

impl KeptLoaded {
    /// A scope that is ordered after the unit refers to it for as long as the scope's process has
    /// its stdin.
    fn new(unit: &str) -> Result<Self, Problem> {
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
        match kept
            .0
            .stdout
            .as_mut()
            .map(|stdout| stdout.read_exact(&mut [0]))
        {
            Some(Ok(())) => Ok(kept),
            _ => Err(failed(&"it may not make a scope; run the agent as root")),
        }
    }
}

impl Drop for KeptLoaded {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it. How it ends does not matter.
        let _ = self.0.wait();
    }
}
