//! What is known of one service at one moment.

use std::{collections::BTreeSet, path::PathBuf};

use drover_ops::change::ServiceVerb;

/// A manager fills in what it knows. The default of each field is what holds for a manager that has
/// no such idea.
#[derive(Debug, Clone, Default)]
pub struct Service {
    /// This is the same under every alias.
    pub name: String,
    /// Every name that it has, the main one among them.
    pub all_names: Vec<String>,
    pub description: String,
    pub exists: bool,
    pub kind: ServiceKind,
    pub activity: Activity,
    pub daemon: Daemon,
    /// The manager's own word for [`Self::activity`].
    pub activity_label: String,
    /// The manager's own word for [`Self::daemon`].
    pub daemon_label: String,
    /// `enabled` if it starts at boot, `static` if only another service starts it, and otherwise
    /// the manager's own word. Baselines store it.
    pub boot_state: String,
    pub main_pid: Option<u32>,
    pub pid_file: Option<PathBuf>,
    /// This changes when the manager starts it again after a crash.
    pub restarts: String,
    /// The manager has yet to finish something that it was told to do with it.
    pub has_pending_action: bool,
    /// An admin has forbidden it to start.
    pub is_masked: bool,
    /// Its definition has changed since the manager read it.
    pub is_stale: bool,
    /// Why the manager cannot use its definition.
    pub load_error: Option<String>,
    pub can_reload: bool,
    /// It may be started only on behalf of another service.
    pub refuses_start: bool,
    /// It may be stopped only on behalf of another service.
    pub refuses_stop: bool,
    pub last_run: LastRun,
    pub relations: Relations,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum ServiceKind {
    #[default]
    Ordinary,
    /// Starting it runs a program to its end.
    OneShot { stays_active: bool },
    /// It listens, and hands all of its connections to one service.
    SharedSocket,
    /// It listens, and starts a service for each connection.
    SocketPerConnection,
    /// It starts a service at set times, and has not done so yet.
    UnfiredTimer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Activity {
    Active,
    #[default]
    Inactive,
    Failed,
    /// It is starting or stopping.
    Changing,
}

/// What has become of a service's lasting process.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Daemon {
    #[default]
    Absent,
    Running,
    /// The service is active with no process, which may be as it should.
    Exited,
    /// The service is active with no process, and should have one.
    Lost,
    /// It has crashed, and the manager is about to start it again.
    Restarting,
}

/// How the service's last run went.
#[derive(Debug, Clone, Copy, Default)]
pub struct LastRun {
    pub succeeded: bool,
    /// The start did nothing, because one of the service's conditions was not met.
    pub was_skipped: bool,
    /// The manager was stopping it before its daemon ended.
    pub was_told_to_stop: bool,
    /// Its daemon exited with 0, as after `pg_ctlcluster stop`. The manager may call it failed all
    /// the same.
    pub ended_cleanly: bool,
    /// It ended without a failure, and the manager no longer knows how.
    pub is_forgotten: bool,
    pub reload_failed: bool,
}

/// The main names of other services.
#[derive(Debug, Clone, Default)]
pub struct Relations {
    /// These stop and restart with it.
    pub parts: BTreeSet<String>,
    /// Starting it starts these.
    pub starts: BTreeSet<String>,
    /// It cannot start without these.
    pub requires: BTreeSet<String>,
    /// Starting one of these starts it.
    pub started_by: BTreeSet<String>,
    /// These cannot start without it.
    pub required_by: BTreeSet<String>,
    /// Reloading it reloads these.
    pub reloads: BTreeSet<String>,
    /// As a socket or a timer, it starts these when they are needed.
    pub triggers: BTreeSet<String>,
    pub triggered_by: BTreeSet<String>,
}

impl Service {
    /// Call it for a service that is known to run a daemon when all is well.
    pub fn expecting_daemon(mut self) -> Self {
        if self.daemon == Daemon::Exited {
            self.daemon = Daemon::Lost;
            "its daemon has ended".clone_into(&mut self.daemon_label);
        }
        self
    }

    pub fn has_daemon(&self) -> bool {
        self.daemon == Daemon::Running
    }

    pub fn has_lost_daemon(&self) -> bool {
        self.daemon == Daemon::Lost
    }

    pub fn is_running(&self) -> bool {
        self.activity == Activity::Active && !self.has_lost_daemon()
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.activity, Activity::Inactive | Activity::Failed)
    }

    /// Whether nobody has stopped it, and yet it does not run.
    pub fn is_down(&self) -> bool {
        self.activity == Activity::Failed
            || matches!(self.daemon, Daemon::Restarting | Daemon::Lost)
    }

    /// Whether it has failed, and not in the course of a stop.
    pub fn has_crashed(&self) -> bool {
        self.activity == Activity::Failed
            && !self.only_runs_once()
            && !self.last_run.was_told_to_stop
            && !self.last_run.ended_cleanly
    }

    pub fn is_enabled(&self) -> bool {
        self.boot_state == "enabled"
    }

    pub fn is_one_shot(&self) -> bool {
        matches!(self.kind, ServiceKind::OneShot { .. })
    }

    /// Whether starting it runs a program to its end, and leaves nothing to stop.
    pub fn only_runs_once(&self) -> bool {
        self.kind
            == ServiceKind::OneShot {
                stays_active: false,
            }
    }

    /// A one-shot service is inactive again once it has done its work.
    pub fn has_done_its_work(&self) -> bool {
        self.only_runs_once() && self.last_run.succeeded && !self.last_run.was_skipped
    }

    /// Whether the action may be taken only on behalf of another service.
    pub fn refuses(&self, verb: ServiceVerb) -> bool {
        match verb {
            ServiceVerb::Start => self.refuses_start,
            ServiceVerb::Stop => self.refuses_stop,
            ServiceVerb::Restart => self.refuses_start || self.refuses_stop,
            ServiceVerb::Reload | ServiceVerb::Enable | ServiceVerb::Disable => false,
        }
    }

    /// Describes its state for people, such as `active (running)`.
    pub fn run_state(&self) -> String {
        format!("{} ({})", self.activity_label, self.daemon_label)
    }
}
