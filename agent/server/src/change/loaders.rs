//! Files that take effect only when something loads them.
//!
//! Until then the guard's new link proves nothing about a protected one. And once a command has
//! loaded one, putting the file back does not bring the node back.

use std::path::Path;

use drover_ops::change::{Account, Action, Run, ServiceVerb, State};
use drover_platform::{
    current,
    program::is_installed,
    services::{Service, ServiceManager},
};

use super::{
    expand::Steps,
    goal::{Goal, Scope},
    record::{Inverse, UndoAction},
    run::ChangeRun,
    service::ServiceGoal,
};
use crate::validators;

#[derive(Clone, Copy)]
enum Loader {
    /// Its rules are put back directly, because loading its file drops those of other programs.
    Nftables,
    Service(&'static str, ServiceVerb),
    Netplan,
    Boot,
}

/// By the start of the path.
const LOADERS: [(&str, Loader); 13] = [
    ("/etc/nftables", Loader::Nftables),
    ("/etc/ufw/", Loader::Service("ufw", ServiceVerb::Restart)),
    (
        "/etc/firewalld/",
        Loader::Service("firewalld", ServiceVerb::Reload),
    ),
    (
        "/etc/iptables/",
        Loader::Service("netfilter-persistent", ServiceVerb::Restart),
    ),
    (
        "/etc/ssh/sshd_config",
        Loader::Service("ssh", ServiceVerb::Reload),
    ),
    (
        "/etc/network/interfaces",
        Loader::Service("networking", ServiceVerb::Restart),
    ),
    (
        "/etc/systemd/network/",
        Loader::Service("systemd-networkd", ServiceVerb::Restart),
    ),
    (
        "/etc/NetworkManager/",
        Loader::Service("NetworkManager", ServiceVerb::Restart),
    ),
    ("/etc/netplan/", Loader::Netplan),
    ("/etc/fstab", Loader::Boot),
    ("/etc/crypttab", Loader::Boot),
    ("/etc/default/grub", Loader::Boot),
    ("/boot/", Loader::Boot),
];

fn loader_of(path: &Path) -> Option<Loader> {
    LOADERS
        .iter()
        .find(|(start, _)| path.to_string_lossy().starts_with(start))
        .map(|(_, loader)| *loader)
}

pub(crate) fn is_nftables_file(path: &Path) -> bool {
    matches!(loader_of(path), Some(Loader::Nftables))
}

impl Loader {
    fn unit(self) -> Option<&'static str> {
        match self {
            Self::Nftables => Some("nftables"),
            Self::Service(unit, _) => Some(unit),
            Self::Netplan | Self::Boot => None,
        }
    }

    fn may_run_in(self, services: &dyn ServiceManager, action: &Action) -> bool {
        match action {
            Action::Reboot => true,
            Action::Run(_) => !matches!(self, Self::Boot),
            Action::Service {
                service,
                action: ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload,
            } => self
                .unit()
                .is_some_and(|own| services.main_name(own) == services.main_name(service)),
            _ => false,
        }
    }

    fn advice(self) -> String {
        match (self, self.unit()) {
            (_, Some(unit)) => format!("restart {unit}"),
            (Self::Netplan, _) => "run `netplan apply`".to_owned(),
            _ => "reboot".to_owned(),
        }
    }
}

/// A warning for each such file that the previewed change alters and does not load.
pub(crate) fn warnings(steps: &Steps<'_>, preview: &Account) -> Vec<String> {
    let is_planned = |index: usize| {
        preview
            .steps
            .iter()
            .any(|it| it.step == index + 1 && it.state == State::Planned)
    };
    let numbered = steps
        .steps
        .iter()
        .enumerate()
        .filter(|(index, _)| is_planned(*index));
    let planned: Vec<_> = numbered
        .filter_map(|(index, step)| Some((index, step.as_ref()?)))
        .collect();
    let mut warnings = Vec::new();
    for (position, (index, step)) in planned.iter().enumerate() {
        let Some((_, Scope::Path(path))) = steps.outline(*index, step) else {
            continue;
        };
        let later = planned[position..].iter().map(|(_, later)| &later.action);
        let mut found = match loader_of(&path) {
            Some(loader) => Vec::from_iter(untested(steps.task.services, &path, loader, later)),
            None if steps.check.is_none() => {
                unloaded(steps.task.services, &path, &later.collect::<Vec<&Action>>())
            }
            None => Vec::new(),
        };
        found.retain(|warning| !warnings.contains(warning));
        warnings.extend(found);
    }
    warnings
}

fn untested<'a>(
    services: &dyn ServiceManager,
    path: &Path,
    loader: Loader,
    mut later: impl Iterator<Item = &'a Action>,
) -> Option<String> {
    (!later.any(|action| loader.may_run_in(services, action))).then(|| {
        format!(
            "No step of this change loads {}, so the new link does not test it. A mistake in it \
             could cut the node off later, when nothing undoes it. To test it, {} in the same \
             change.",
            path.display(),
            loader.advice()
        )
    })
}

/// For the settings or the unit of a service that is running.
fn unloaded(services: &dyn ServiceManager, path: &Path, later: &[&Action]) -> Vec<String> {
    let files = current::service_files();
    let (names, verb) = match files.service_defined_by(path) {
        Some(unit) => (files.instances_of(unit), ServiceVerb::Restart),
        None => (
            Vec::from_iter(validators::reader_of(path)),
            ServiceVerb::Reload,
        ),
    };
    let running = names
        .iter()
        .filter_map(|name| services.read(name).ok())
        .filter(Service::is_running);
    running
        .filter(|unit| !later.iter().any(|action| may_load(action, unit, verb)))
        .map(|unit| {
            format!(
                "No step of this change {}s {}, which keeps its old settings until then.",
                verb.name(),
                unit.name
            )
        })
        .collect()
}

fn may_load(action: &Action, unit: &Service, verb: ServiceVerb) -> bool {
    let Action::Service { service, action } = action else {
        return matches!(
            action,
            Action::Run(_) | Action::Package { .. } | Action::Reboot
        );
    };
    let named = service.trim_end_matches(".service");
    // The group `postgresql` passes an order on to `postgresql@15-main`.
    let is_named = |name: &String| {
        name.trim_end_matches(".service") == named || name.starts_with(&format!("{named}@"))
    };
    [
        ServiceVerb::Start,
        ServiceVerb::Restart,
        ServiceVerb::Stop,
        verb,
    ]
    .contains(action)
        && unit.all_names.iter().any(is_named)
}

/// Has the undo load the old files, for a change in which a command or a boot may have loaded the
/// new ones.
pub(crate) fn prepare_reloading(change: &mut ChangeRun<'_>) {
    for Inverse { entry, action, .. } in change.record.inverses.clone() {
        let UndoAction::Restore(Goal::Path(file)) = action else {
            continue;
        };
        let goal = match loader_of(&file.path) {
            Some(Loader::Service(name, verb)) => {
                let Some(unit) = change
                    .task
                    .services
                    .read(name)
                    .ok()
                    .filter(|unit| unit.is_running() || unit.is_enabled())
                else {
                    continue;
                };
                Goal::Service(ServiceGoal::undoing(&unit.name, verb))
            }
            Some(Loader::Netplan) if is_installed("netplan") => Goal::Run(Run {
                command: "netplan apply".to_owned(),
                ..Run::default()
            }),
            _ => continue,
        };
        change
            .record
            .inverses
            .push(Inverse::new(entry, UndoAction::Repeat(goal)));
    }
}
