//! Returns what has drifted to its baseline.

use drover_ops::change::{PackageVerb, ServiceVerb, steps::PutBack};
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    change::{
        context::{Goals, Request, Step, StepExecutor},
        drift,
        drift::{Drifted, reloads},
        record::{Condition, PackageGoal, PathGoal, ServiceGoal, StoredGoal, Subject, Validation},
    },
    files::Shape,
    task::Task,
};

impl StepExecutor for PutBack {
    /// Packages come first, then files and the reloads that go with them, then services. Each may
    /// need the ones before.
    fn goals(&self, request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        let task = request.task;
        let drifted = drift::compare(task, &self.only)?.drifted;
        let packages = goals_of_kind(task, &drifted, "package")?;
        let mut files = goals_of_kind(task, &drifted, "file")?;
        let mut services = goals_of_kind(task, &drifted, "service")?;

        // A package that comes back brings its own accounts and files, and starts its service on
        // those.
        let follows_packages = !packages.is_empty() && !files.is_empty();
        for goal in files.iter_mut().chain(&mut services) {
            match goal {
                StoredGoal::Path(file) if follows_packages => {
                    file.expect.take_if(|found| found.shape == Shape::Absent);
                    file.await_owner();
                }
                StoredGoal::Path(file) => file.follow_owner()?,
                StoredGoal::Service(service)
                    if follows_packages && service.verb == ServiceVerb::Start =>
                {
                    service.verb = ServiceVerb::Restart
                }
                _ => {}
            }
        }
        let in_order = [packages, files, reloads_after(task, &drifted)?, services];
        Ok(in_order
            .into_iter()
            .flatten()
            .map(StoredGoal::into_goal)
            .collect())
    }

    fn may_show_private(&self) -> bool {
        true
    }
}

fn goals_of_kind(task: &Task, drifted: &[Drifted], kind: &str) -> Result<Vec<StoredGoal>, Problem> {
    let mut goals = Vec::new();
    for pair in drifted
        .iter()
        .filter(|pair| pair.was.subject.kind() == kind)
    {
        goals.extend(goals_back(task, pair)?);
    }
    Ok(goals)
}

/// A service that is not running is left out, since it reads its files when it starts.
fn reloads_after(task: &Task, drifted: &[Drifted]) -> Result<Vec<StoredGoal>, Problem> {
    let paths = drifted
        .iter()
        .filter_map(|pair| pair.was.subject.clone().into_path());
    let mut goals = Vec::new();
    for (name, verb) in reloads::due_after(task, paths)? {
        if task.services.read(&name)?.is_running() {
            goals.push(StoredGoal::Service(ServiceGoal::new(&name, verb)));
        }
    }
    Ok(goals)
}

fn goals_back(task: &Task, pair: &Drifted) -> Result<Vec<StoredGoal>, Problem> {
    match (&pair.was.subject, &pair.was.condition, &pair.now.condition) {
        (Subject::Path(path), Condition::Path(was), Condition::Path(now)) => {
            let content = match pair.was.content() {
                Some(content) => content,
                None if !was.shape.is_file() || was.shape == now.shape => Vec::new(),
                None => return Err(cannot(pair, "no copy is kept of a secret or large file")),
            };
            Ok(vec![StoredGoal::Path(PathGoal {
                path: path.clone(),
                want: was.clone(),
                owner: pair.was.owner.clone(),
                expect: Some(now.clone()),
                content,
                validation: Validation::Usual,
                ..PathGoal::default()
            })])
        }
        (
            Subject::Service(name),
            Condition::Service {
                running: ran,
                boot: booted,
                ..
            },
            Condition::Service { running, boot, .. },
        ) => {
            let mut goals = Vec::new();
            if booted != boot {
                let verb = if booted == "enabled" {
                    ServiceVerb::Enable
                } else {
                    ServiceVerb::Disable
                };
                goals.push(ServiceGoal::new(name, verb));
            }
            if ran != running {
                goals.push(start_or_stop(name, *ran));
            }
            for (member, ran) in pair.changed_members() {
                goals.push(start_or_stop(member, ran));
            }
            Ok(goals.into_iter().map(StoredGoal::Service).collect())
        }
        (Subject::Package(name), Condition::Package { installed }, _) => {
            let verb = if *installed {
                PackageVerb::Install
            } else {
                PackageVerb::Remove
            };
            let goal = PackageGoal::new(task.packages, verb, std::slice::from_ref(name));
            Ok(vec![StoredGoal::Packages(goal)])
        }
        _ => Err(cannot(pair, "it cannot be read")),
    }
}

fn start_or_stop(name: &str, is_to_run: bool) -> ServiceGoal {
    ServiceGoal::new(
        name,
        if is_to_run {
            ServiceVerb::Start
        } else {
            ServiceVerb::Stop
        },
    )
}

fn cannot(pair: &Drifted, why: &str) -> Problem {
    let subject = &pair.was.subject;
    Problem::new(
        ErrorCode::NoCopy,
        format!("{subject} cannot be put back, since {why}; accept it, or name the others"),
    )
}
