//! The goals that return what has drifted to its baseline.

use drover_ops::change::{PackageVerb, ServiceVerb};
use drover_proto::{ErrorCode, v1::Problem};

use super::{Condition, Drifted, Subject, compare, reloads};
use crate::{
    change::{file::PathGoal, goal::Goal, package::PackageGoal, service::ServiceGoal},
    files::Shape,
    task::Task,
};

/// Packages come first, then files and the reloads that go with them, then services. Each may need
/// the ones before.
pub(crate) fn goals_putting_back(task: &Task, only: &[String]) -> Result<Vec<Goal>, Problem> {
    let (_, drifted) = compare(task, only)?;
    let goals_for = |kind: &str| {
        let of_kind = drifted
            .iter()
            .filter(|pair| pair.was.subject.kind() == kind);
        of_kind
            .map(|pair| pair.goals_back(task))
            .collect::<Result<Vec<_>, _>>()
            .map(|goals| goals.concat())
    };
    let paths = drifted
        .iter()
        .filter_map(|pair| pair.was.subject.clone().into_path());
    let (packages, mut files, mut services) = (
        goals_for("package")?,
        goals_for("file")?,
        goals_for("service")?,
    );
    // A package that comes back brings its own accounts and files, and starts its service on those.
    let follows_packages = !packages.is_empty() && !files.is_empty();
    for goal in files.iter_mut().chain(&mut services) {
        match goal {
            Goal::Path(file) if follows_packages => {
                file.expect.take_if(|found| found.shape == Shape::Absent);
                file.await_owner();
            }
            Goal::Path(file) => file.follow_owner()?,
            Goal::Service(service) if follows_packages && service.verb == ServiceVerb::Start => {
                service.verb = ServiceVerb::Restart;
            }
            _ => {}
        }
    }
    Ok([
        packages,
        files,
        reloads::goals_after(task, paths)?,
        services,
    ]
    .concat())
}

impl Drifted {
    fn goals_back(&self, task: &Task) -> Result<Vec<Goal>, Problem> {
        let subject = &self.was.subject;
        let cannot = |why: &str| {
            Problem::new(
                ErrorCode::NoCopy,
                format!("{subject} cannot be put back, since {why}; accept it, or name the others"),
            )
        };
        Ok(match (subject, &self.was.condition, &self.now.condition) {
            (Subject::Path(path), Condition::Path(was), Condition::Path(now)) => {
                let content = self
                    .was
                    .content()
                    .or_else(|| (!was.shape.is_file() || was.shape == now.shape).then(Vec::new));
                let content =
                    content.ok_or_else(|| cannot("no copy is kept of a secret or large file"))?;
                vec![Goal::Path(PathGoal::putting_back(
                    path.clone(),
                    was.clone(),
                    self.was.owner.clone(),
                    now.clone(),
                    content,
                ))]
            }
            (
                Subject::Service(name),
                Condition::Service {
                    running: ran, boot, ..
                },
                Condition::Service {
                    running, boot: now, ..
                },
            ) => {
                let booting = (boot != now).then(|| {
                    if boot == "enabled" {
                        ServiceVerb::Enable
                    } else {
                        ServiceVerb::Disable
                    }
                });
                let start_or_stop = |ran: bool| {
                    if ran {
                        ServiceVerb::Start
                    } else {
                        ServiceVerb::Stop
                    }
                };
                let verbs = booting
                    .into_iter()
                    .chain((ran != running).then(|| start_or_stop(*ran)));
                let members = self
                    .changed_members()
                    .into_iter()
                    .map(|(member, ran)| (member, start_or_stop(ran)));
                let all = verbs.map(|verb| (name, verb)).chain(members);
                all.map(|(unit, verb)| Goal::Service(ServiceGoal::new(unit, verb)))
                    .collect()
            }
            (Subject::Package(name), Condition::Package { installed }, _) => {
                vec![Goal::Packages(PackageGoal::new(
                    task.packages,
                    if *installed {
                        PackageVerb::Install
                    } else {
                        PackageVerb::Remove
                    },
                    std::slice::from_ref(name),
                ))]
            }
            _ => return Err(cannot("it cannot be read")),
        })
    }
}
