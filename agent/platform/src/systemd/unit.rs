//! Turns the properties of a unit into a [`Service`].

use std::collections::{BTreeMap, BTreeSet};

use drover_proto::v1::Problem;

use super::{
    init_script,
    systemctl::{require_booted, systemctl},
};
use crate::services::{Activity, Daemon, LastRun, Relations, Service, ServiceKind};

const PROPERTIES: &str = "\
    --property=Id,Names,Description,LoadState,ActiveState,SubState,UnitFileState,Type,\
    RemainAfterExit,Result,MainPID,NRestarts,CanReload,NeedDaemonReload,Job,ReloadResult,\
    LoadError,ConditionResult,ConditionTimestampMonotonic,RefuseManualStart,RefuseManualStop,\
    ConsistsOf,BoundBy,PropagatesReloadTo,Wants,Requires,WantedBy,RequiredBy,TriggeredBy,\
    Triggers,Accept,SourcePath,LastTriggerUSecMonotonic,ActiveExitTimestampMonotonic,\
    ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic,ExecMainCode,ExecMainStatus,\
    PIDFile";

pub(crate) fn read(name: &str) -> Result<Service, Problem> {
    require_booted()?;
    let shown = systemctl(&["show", PROPERTIES, "--", name]).output()?;
    let mut properties = Properties::parse(&shown);
    // For an init script, only this asks the script's own links.
    let boot_state;
    if properties.get("UnitFileState") == "generated" {
        boot_state = systemctl(&["is-enabled", "--", properties.get("Id")])
            .run()?
            .stdout;
        properties.0.insert("UnitFileState", boot_state.trim());
    }
    let service = properties.to_service();
    // systemd holds every init script to be active for as long as nobody stops it.
    if service.daemon == Daemon::Exited
        && init_script::says_it_is_down(properties.get("SourcePath"))?
    {
        return Ok(service.expecting_daemon());
    }
    Ok(service)
}

struct Properties<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Properties<'a> {
    fn parse(shown: &'a str) -> Self {
        Self(
            shown
                .lines()
                .filter_map(|line| line.split_once('='))
                .collect(),
        )
    }

    /// A property that this kind of unit lacks is empty.
    fn get(&self, property: &str) -> &'a str {
        self.0.get(property).copied().unwrap_or_default()
    }

    fn is_yes(&self, property: &str) -> bool {
        self.get(property) == "yes"
    }

    fn to_service(&self) -> Service {
        let names = self.get("Names").split(' ').chain([self.get("Id")]);
        let pid_file = self.get("PIDFile");
        Service {
            name: self.get("Id").to_owned(),
            all_names: names
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect(),
            description: self.get("Description").to_owned(),
            exists: self.get("LoadState") != "not-found",
            kind: self.kind(),
            activity: self.activity(),
            daemon: self.daemon(),
            activity_label: self.get("ActiveState").to_owned(),
            daemon_label: self.get("SubState").to_owned(),
            boot_state: self.get("UnitFileState").to_owned(),
            main_pid: self.get("MainPID").parse().ok().filter(|pid| *pid > 0),
            pid_file: (!pid_file.is_empty()).then(|| pid_file.into()),
            restarts: self.get("NRestarts").to_owned(),
            has_pending_action: !self.get("Job").is_empty(),
            is_masked: self.get("LoadState") == "masked"
                || self.get("UnitFileState").starts_with("masked"),
            is_stale: self.is_yes("NeedDaemonReload"),
            load_error: self.load_error().map(str::to_owned),
            can_reload: self.is_yes("CanReload"),
            refuses_start: self.is_yes("RefuseManualStart"),
            refuses_stop: self.is_yes("RefuseManualStop"),
            last_run: self.last_run(),
            relations: self.relations(),
        }
    }

    fn kind(&self) -> ServiceKind {
        if self.get("Type") == "oneshot" {
            return ServiceKind::OneShot {
                stays_active: self.is_yes("RemainAfterExit"),
            };
        }
        match self.get("Accept") {
            "yes" => ServiceKind::SocketPerConnection,
            "no" => ServiceKind::SharedSocket,
            _ if self.get("LastTriggerUSecMonotonic") == "0" => ServiceKind::UnfiredTimer,
            _ => ServiceKind::Ordinary,
        }
    }

    fn activity(&self) -> Activity {
        match self.get("ActiveState") {
            "active" | "reloading" => Activity::Active,
            "inactive" => Activity::Inactive,
            "failed" => Activity::Failed,
            _ => Activity::Changing,
        }
    }

    fn daemon(&self) -> Daemon {
        match self.get("SubState") {
            "running" if self.get("Id").ends_with(".service") && self.get("Type") != "oneshot" => {
                Daemon::Running
            }
            "exited" => Daemon::Exited,
            state if state.starts_with("auto-restart") => Daemon::Restarting,
            _ => Daemon::Absent,
        }
    }

    fn load_error(&self) -> Option<&str> {
        // The property is the error's name, and then its message in quotes.
        let message = self
            .get("LoadError")
            .split_once(' ')
            .map_or("", |(_, message)| message.trim_matches('"'));
        matches!(self.get("LoadState"), "bad-setting" | "error").then_some(message)
    }

    fn last_run(&self) -> LastRun {
        /// `CLD_EXITED`, as against an end by a signal.
        const EXITED: &str = "1";
        let is_stopped = matches!(self.activity(), Activity::Inactive | Activity::Failed);
        // systemd forgets the times of an inactive unit that no other refers to.
        let has_run = self.get("ActiveExitTimestampMonotonic") != "0";
        LastRun {
            succeeded: self.get("Result") == "success",
            was_skipped: self.get("ConditionResult") == "no"
                && self.get("ConditionTimestampMonotonic") != "0",
            was_told_to_stop: is_stopped && self.stop_came_first(),
            ended_cleanly: is_stopped
                && has_run
                && self.get("ExecMainCode") == EXITED
                && self.get("ExecMainStatus") == "0",
            is_forgotten: self.activity() == Activity::Inactive && !has_run,
            reload_failed: !matches!(self.get("ReloadResult"), "" | "success"),
        }
    }

    /// Whether systemd was stopping the unit before its daemon ended.
    fn stop_came_first(&self) -> bool {
        if matches!(self.get("Result"), "watchdog" | "oom-kill") {
            return false;
        }
        // One that outlasts its process is inactive only by order.
        if self.is_yes("RemainAfterExit") && self.activity() == Activity::Inactive {
            return true;
        }
        // A unit that is no service lacks two of these times, and 0 is systemd's own word for
        // never.
        let [began, left, ended] = ["ExecMainStart", "ActiveExit", "ExecMainExit"].map(|event| {
            self.get(&format!("{event}TimestampMonotonic"))
                .parse::<u64>()
                .unwrap_or(0)
        });
        began < left && left < ended
    }

    fn relations(&self) -> Relations {
        Relations {
            parts: self.related(&["ConsistsOf", "BoundBy"]),
            starts: self.related(&["Wants", "Requires"]),
            requires: self.related(&["Requires"]),
            started_by: self.related(&["WantedBy", "RequiredBy"]),
            required_by: self.related(&["RequiredBy"]),
            reloads: self.related(&["PropagatesReloadTo"]),
            triggers: self.related(&["Triggers"]),
            triggered_by: self.related(&["TriggeredBy"]),
        }
    }

    /// The units that these properties list, such as `Wants`.
    fn related(&self, properties: &[&str]) -> BTreeSet<String> {
        let words = properties
            .iter()
            .flat_map(|property| self.get(property).split_whitespace());
        // A name with a backslash in it is quoted as for a shell.
        words
            .map(|word| word.trim_matches('"').replace("\\\\", "\\"))
            .collect()
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn service(properties: &str) -> Service {
        Properties::parse(&format!("Id=a.service {properties}").replace(' ', "\n")).to_service()
    }

    #[test]
    fn a_failure_is_a_crash_only_if_the_daemon_ended_before_any_stop() {
        let failed = |left: u32, result: &str| {
            service(&format!(
                "ActiveState=failed Result={result} ExecMainStartTimestampMonotonic=10 \
                 ActiveExitTimestampMonotonic={left} ExecMainExitTimestampMonotonic=30"
            ))
        };
        assert!(failed(31, "exit-code").has_crashed());
        assert!(!failed(20, "exit-code").has_crashed());
        assert!(failed(20, "oom-kill").has_crashed());
    }

    #[test]
    fn a_unit_with_no_process_is_down_only_if_it_should_have_one() {
        let exited = service("ActiveState=active SubState=exited");
        assert!(exited.is_running() && !exited.is_down());
        let lost = exited.expecting_daemon();
        assert!(!lost.is_running() && !lost.is_stopped() && lost.is_down());
        assert_eq!(lost.run_state(), "active (its daemon has ended)");
    }

    #[test]
    fn a_one_shot_that_was_skipped_has_not_done_its_work() {
        let ended = "Type=oneshot ActiveState=inactive Result=success ConditionResult=no";
        assert!(service(&format!("{ended} ConditionTimestampMonotonic=0")).has_done_its_work());
        assert!(!service(&format!("{ended} ConditionTimestampMonotonic=5")).has_done_its_work());
    }
}
