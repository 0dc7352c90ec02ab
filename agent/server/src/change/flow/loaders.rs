//! Files that take effect only when something loads them.
//!
//! Until then the guard's new link proves nothing about a protected one. And once a command has
//! loaded one, putting the file back does not bring the node back.

use std::path::Path;

use drover_ops::change::{
    ChangeReport, Run, ServiceVerb, State,
    steps::{Action, Service as ServiceStep},
};
use drover_platform::{
    current,
    program::is_installed,
    services::{Service, ServiceManager},
};

use crate::{
    change::{
        context::{ChangeRun, Request},
        record::{Inverse, ServiceGoal, StoredGoal, UndoAction},
        steps::path_executor,
    },
    validators,
};

#[derive(Clone, Copy)]
enum Loader {
    /// Its rules are put back directly, because loading its file drops those of other programs.
    Nftables,
    Service(&'static str, ServiceVerb),
    Netplan,
    Boot,
}

/// Each is known by how its paths start.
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
    fn service(self) -> Option<&'static str> {
        match self {
            Self::Nftables => Some("nftables"),
            Self::Service(service, _) => Some(service),
            Self::Netplan | Self::Boot => None,
        }
    }

    fn may_run_in(self, services: &dyn ServiceManager, action: &Action) -> bool {
        match action {
            Action::Reboot(_) => true,
            Action::Run(_) => !matches!(self, Self::Boot),
            Action::Service(ServiceStep {
                service,
                action: ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload,
            }) => self
                .service()
                .is_some_and(|own| services.main_name(own) == services.main_name(service)),
            _ => false,
        }
    }

    fn advice(self) -> String {
        match (self, self.service()) {
            (_, Some(service)) => format!("restart {service}"),
            (Self::Netplan, _) => "run `netplan apply`".to_owned(),
            _ => "reboot".to_owned(),
        }
    }
}

/// Gives a warning for each such file that the previewed change alters and does not load.
pub(crate) fn warnings(request: &Request<'_>, preview: &ChangeReport) -> Vec<String> {
    let is_planned = |index: usize| {
        preview
            .steps
            .iter()
            .any(|it| it.step == index + 1 && it.state == State::Planned)
    };
    let numbered = request
        .steps
        .iter()
        .enumerate()
        .filter(|(index, _)| is_planned(*index));
    let planned: Vec<_> = numbered.filter_map(|(_, step)| step.as_ref()).collect();
    let mut warnings = Vec::new();
    for (position, step) in planned.iter().enumerate() {
        let Some(executor) = path_executor(step) else {
            continue;
        };
        let path = executor.real_path();
        let later = planned[position..].iter().map(|later| &later.action);
        let mut found = match loader_of(&path) {
            Some(loader) => Vec::from_iter(untested(request.task.services, &path, loader, later)),
            None if request.check.is_none() => unloaded(
                request.task.services,
                &path,
                &later.collect::<Vec<&Action>>(),
            ),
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

/// Warns where the path is the settings or the definition of a service that is running.
fn unloaded(services: &dyn ServiceManager, path: &Path, later: &[&Action]) -> Vec<String> {
    let files = current::service_files();
    let (names, verb) = match files.service_defined_by(path) {
        Some(service) => (files.instances_of(service), ServiceVerb::Restart),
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
        .filter(|service| !later.iter().any(|action| may_load(action, service, verb)))
        .map(|service| {
            format!(
                "No step of this change {}s {}, which keeps its old settings until then.",
                verb.name(),
                service.name
            )
        })
        .collect()
}

fn may_load(action: &Action, service: &Service, verb: ServiceVerb) -> bool {
    let Action::Service(ServiceStep {
        service: named,
        action,
    }) = action
    else {
        return matches!(
            action,
            Action::Run(_) | Action::Package(_) | Action::Reboot(_)
        );
    };
    let named = named.trim_end_matches(".service");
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
        && service.all_names.iter().any(is_named)
}

/// Has the undo load the old files, for a change in which a command or a boot may have loaded the
/// new ones.
pub(crate) fn prepare_reloading(change: &mut ChangeRun<'_>) {
    for Inverse { entry, action, .. } in change.record.inverses.clone() {
        let UndoAction::Restore(StoredGoal::Path(file)) = action else {
            continue;
        };
        let goal = match loader_of(&file.path) {
            Some(Loader::Service(name, verb)) => {
                let Some(service) = change
                    .task
                    .services
                    .read(name)
                    .ok()
                    .filter(|service| service.is_running() || service.is_enabled())
                else {
                    continue;
                };
                StoredGoal::Service(ServiceGoal::undoing(&service.name, verb))
            }
            Some(Loader::Netplan) if is_installed("netplan") => StoredGoal::Run(Run {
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
