//! How changes left things, and how they differ from that now. Each subject has a file in
//! `baselines/`.

mod found;
mod put_back;
pub(crate) mod reloads;
pub(crate) mod watching;

use std::{
    cell::OnceCell,
    collections::BTreeSet,
    fmt, fs, io,
    path::{Path, PathBuf},
};

use data_encoding::BASE64;
use drover_host::private_file;
use drover_ops::change::{Entry, ServiceVerb};
use drover_platform::{current, packages::KnownPackages};
use drover_proto::{ErrorCode, limits::MAX_FILE_BYTES, v1::Problem};
pub(crate) use found::FoundDrift;
pub(crate) use put_back::goals_putting_back;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    expand::Steps,
    file,
    goal::{Goal, Plan},
    members::Members,
    record,
    record::UndoAction,
};
use crate::{
    files,
    files::{PinnedPath, Shape, Stamp, public},
    task::Task,
};

const VERSION: u32 = 1;
const KEPT_CONTENT_BYTES: usize = 256 << 10;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Path(PathBuf),
    Service(String),
    Package(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Condition {
    Path(Stamp),
    Service {
        running: bool,
        boot: String,
        /// The members of a running service that should run with it, and do not.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        down: Vec<String>,
    },
    Package {
        installed: bool,
    },
    /// It could not be read, for this reason.
    Unknown(String),
}

#[derive(Serialize, Deserialize)]
struct Baseline {
    version: u32,
    subject: Subject,
    job: String,
    condition: Condition,
    /// In base64. Not for a file that is secret or large.
    content: Option<String>,
    /// A path's owner and group by name, as `USER:GROUP`.
    #[serde(default)]
    owner: String,
    /// The file held a secret, then or at any change since it was last written whole.
    #[serde(default)]
    is_secret: bool,
    /// All of the file's content came from a change that wrote it whole.
    #[serde(default)]
    is_written: bool,
    /// Every user could read the file.
    #[serde(default)]
    is_public: bool,
    /// Not every user could learn the path's name.
    #[serde(default)]
    is_hidden: bool,
}

/// A baseline that no longer holds, and what was found instead.
struct Drifted {
    was: Baseline,
    now: Baseline,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Service(name) | Self::Package(name) => name.fmt(f),
        }
    }
}

impl Subject {
    pub(crate) fn into_path(self) -> Option<PathBuf> {
        match self {
            Self::Path(path) => Some(path),
            Self::Service(_) | Self::Package(_) => None,
        }
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Path(_) => "file",
            Self::Service(_) => "service",
            Self::Package(_) => "package",
        }
    }

    fn file(&self, task: &Task) -> PathBuf {
        task.dir()
            .join("baselines")
            .join(files::digest(format!("{} {self}", self.kind()).as_bytes()))
    }

    fn is_named(&self, name: &str) -> bool {
        match self {
            Self::Path(path) => [true, false]
                .into_iter()
                .flat_map(|follow| PinnedPath::resolve(name.as_ref(), follow))
                .any(|place| place.path == *path),
            _ => [name.to_owned(), format!("{name}.service")].contains(&self.to_string()),
        }
    }
}

struct Observer<'a> {
    task: &'a Task,
    packages: OnceCell<Result<KnownPackages, Problem>>,
}

impl<'a> Observer<'a> {
    fn new(task: &'a Task) -> Self {
        Self {
            task,
            packages: OnceCell::new(),
        }
    }

    fn observe(&self, subject: &Subject) -> Baseline {
        let (condition, content, is_secret) = self
            .read(subject)
            .unwrap_or_else(|problem| (Condition::Unknown(problem.message), None, false));
        let path = subject.clone().into_path();
        let is_public = path.as_deref().is_some_and(public::is_public);
        let is_hidden = path.is_some_and(|path| !public::can_list(&path));
        let job = self.task.spec.job.clone();
        Baseline {
            version: VERSION,
            subject: subject.clone(),
            job,
            condition,
            content,
            owner: String::new(),
            is_secret,
            is_written: false,
            is_public,
            is_hidden,
        }
    }

    /// Also gives a file's content, and whether that is secret.
    fn read(&self, subject: &Subject) -> Result<(Condition, Option<String>, bool), Problem> {
        Ok(match subject {
            Subject::Path(path) => {
                let place = PinnedPath::exactly(path)?;
                let found = place.find(MAX_FILE_BYTES)?;
                let is_secret = files::is_secret(self.task, path, &place, &found);
                let is_kept = found.content.len() <= KEPT_CONTENT_BYTES && !is_secret;
                (
                    Condition::Path(found.stamp),
                    is_kept.then(|| BASE64.encode(&found.content)),
                    is_secret,
                )
            }
            Subject::Service(name) => {
                let unit = self.task.services.read(name)?;
                let running = unit.is_running();
                let down = if running {
                    Members::of(self.task.services, &unit, ServiceVerb::Start, None)?.out_of_state()
                } else {
                    Vec::new()
                };
                (
                    Condition::Service {
                        running,
                        boot: unit.boot_state,
                        down,
                    },
                    None,
                    false,
                )
            }
            Subject::Package(name) => {
                let known = self
                    .packages
                    .get_or_init(|| self.task.packages.known())
                    .as_ref()
                    .map_err(Problem::clone)?;
                (
                    Condition::Package {
                        installed: known.is_installed(name),
                    },
                    None,
                    false,
                )
            }
        })
    }
}

/// Takes the present state of each as its baseline, if it has one or is to start having one.
/// `written` are the contents that the change has written whole.
fn remember(
    task: &Task,
    subjects: &[(Subject, bool)],
    written: &[Shape],
    found: &FoundDrift,
) -> Result<(), Problem> {
    let (observer, folder) = (Observer::new(task), task.dir().join("baselines"));
    // A service goes with its unit's file.
    let removed = subjects
        .iter()
        .filter_map(|(subject, _)| subject.clone().into_path())
        .filter(|path| !path.exists());
    let gone: Vec<(Subject, bool)> = removed
        .filter_map(|path| {
            Some((
                Subject::Service(
                    current::service_files()
                        .service_defined_by(&path)
                        .filter(|it| path.ends_with(it))?
                        .to_owned(),
                ),
                false,
            ))
        })
        .collect();
    if !gone.is_empty() {
        // systemd would otherwise go on describing it until some later reload, which would then
        // look like drift.
        drop(task.services.reread_definitions());
    }
    let wanted = subjects
        .iter()
        .chain(&gone)
        .filter(|(subject, starts)| *starts || subject.file(task).exists());
    let saved = private_file::create_dir(&folder).and_then(|()| {
        wanted.into_iter().try_for_each(|(subject, _)| {
            let mut baseline = observer.observe(subject);
            if let Condition::Path(stamp) = &baseline.condition {
                baseline.owner = file::owners::names(stamp);
            }
            if let (Subject::Path(path), Condition::Path(stamp)) = (subject, &baseline.condition)
                && stamp.shape.is_file()
            {
                let is_rewritten = written.contains(&stamp.shape);
                baseline.is_written = is_rewritten || is_as_written(task, path, stamp);
                if !is_rewritten && was_left_secret(task, subject) {
                    (baseline.content, baseline.is_secret) = (None, true);
                }
            }
            // Where the change has removed a unit's file, nothing of its service is left to drift.
            if !gone.iter().any(|(service, _)| service == subject) {
                found.keep_in(task, &mut baseline);
            }
            baseline.save(task)
        })
    });
    saved.map_err(|error| files::io_problem("write to", &folder, error))
}

/// For what a change has found as it asked. This accepts no drift, since nobody approves a change
/// that does nothing.
pub(crate) fn start_watching(
    steps: &Steps<'_>,
    subjects: &BTreeSet<Subject>,
) -> Result<(), Problem> {
    let (task, observer) = (steps.task, Observer::new(steps.task));
    let is_due = |subject: &&Subject| match (subject, baseline_of(task, subject)) {
        // An undo asks which job wanted it last.
        (Subject::Package(_), Some(was)) => was.condition == observer.observe(subject).condition,
        _ => !subject.file(task).exists(),
    };
    if !subjects.iter().any(|subject| is_due(&subject)) {
        return Ok(());
    }
    let _lock = record::lock(task, true)?;
    task.masks
        .save(task.dir())
        .map_err(|error| files::io_problem("write to", task.dir(), error))?;
    let due: Vec<(Subject, bool)> = subjects
        .iter()
        .filter(is_due)
        .map(|subject| (subject.clone(), true))
        .collect();
    remember(task, &due, &[], &FoundDrift::default())?;
    reloads::remember(steps, |path| {
        due.iter()
            .any(|(subject, _)| *subject == Subject::Path(path.to_owned()))
    })
}

fn baselines(task: &Task) -> Result<Vec<Baseline>, Problem> {
    let stored = fs::read_dir(task.dir().join("baselines"))
        .into_iter()
        .flatten()
        .flatten();
    let read =
        |file: fs::DirEntry| {
            let bytes = fs::read(file.path())
                .map_err(|error| files::io_problem("read", &file.path(), error))?;
            Baseline::parse(&bytes).map_err(|_| {
            let why = "is damaged; delete it on the node, and the one thing that it describes is \
                       no longer watched for drift";
            Problem::new(ErrorCode::BadHome, format!("{} {why}", file.path().display()))
        })
        };
    // A name with a dot is one that is being written.
    let mut baselines: Vec<Baseline> = stored
        .filter(|file| !file.file_name().to_string_lossy().starts_with('.'))
        .map(read)
        .collect::<Result<_, _>>()?;
    baselines.sort_by(|a, b| a.subject.cmp(&b.subject));
    Ok(baselines)
}

fn compare(task: &Task, only: &[String]) -> Result<(usize, Vec<Drifted>), Problem> {
    let (observer, mut watched) = (Observer::new(task), baselines(task)?);
    if let Some(unknown) = only
        .iter()
        .find(|name| !watched.iter().any(|was| was.subject.is_named(name)))
    {
        return Err(Problem::new(
            ErrorCode::NotWatched,
            format!("no change has touched {unknown} here, so it cannot drift"),
        ));
    }
    watched.retain(|was| only.is_empty() || only.iter().any(|name| was.subject.is_named(name)));
    let count = watched.len();
    let pairs = watched.into_iter().map(|was| Drifted {
        now: observer.observe(&was.subject),
        was,
    });
    Ok((
        count,
        pairs
            .filter(|pair| pair.was.condition != pair.now.condition)
            .collect(),
    ))
}

impl Baseline {
    fn parse(stored: &[u8]) -> serde_json::Result<Self> {
        let mut baseline: Self = serde_json::from_slice(stored)?;
        if let Condition::Path(stamp) = &mut baseline.condition {
            file::owners::renumber(stamp, &baseline.owner);
        }
        Ok(baseline)
    }

    fn save(&self, task: &Task) -> io::Result<()> {
        private_file::write(&self.subject.file(task), &serde_json::to_vec(self)?)
    }

    fn content(&self) -> Option<Vec<u8>> {
        BASE64.decode(self.content.as_ref()?.as_bytes()).ok()
    }
}

impl Drifted {
    fn differences(&self) -> Vec<String> {
        let either = |flag: bool, words: [&'static str; 2]| words[usize::from(flag)];
        match (&self.was.condition, &self.now.condition) {
            (Condition::Path(was), Condition::Path(now)) if now.shape.noun() == "nothing" => {
                vec![format!("the {} is gone", was.shape.noun())]
            }
            (Condition::Path(was), Condition::Path(now)) => {
                let content =
                    (was.shape.is_file() && now.shape.is_file() && was.shape != now.shape)
                        .then(|| "content".to_owned());
                content.into_iter().chain(was.differences(now)).collect()
            }
            (
                Condition::Service {
                    running: ran,
                    boot: was,
                    ..
                },
                Condition::Service { running, boot, .. },
            ) => {
                let state = (ran != running).then(|| {
                    either(*running, ["running → stopped", "stopped → running"]).to_owned()
                });
                state
                    .into_iter()
                    .chain((was != boot).then(|| {
                        format!("{was} → {}", if boot.is_empty() { "gone" } else { boot })
                    }))
                    .chain(self.changed_members().into_iter().map(|(name, ran)| {
                        format!(
                            "{name} {}",
                            either(ran, ["stopped → running", "running → stopped"])
                        )
                    }))
                    .collect()
            }
            (_, Condition::Package { installed }) => {
                vec![either(*installed, ["installed → absent", "absent → installed"]).to_owned()]
            }
            (_, Condition::Unknown(why)) => vec![why.clone()],
            _ => vec!["it can be read again".to_owned()],
        }
    }

    /// Of a service that still runs: each member that has started or stopped, and whether it ran.
    fn changed_members(&self) -> Vec<(&String, bool)> {
        let (
            Condition::Service {
                running: true,
                down: was,
                ..
            },
            Condition::Service {
                running: true,
                down: now,
                ..
            },
        ) = (&self.was.condition, &self.now.condition)
        else {
            return Vec::new();
        };
        let stopped = now
            .iter()
            .filter(|name| !was.contains(name))
            .map(|name| (name, true));
        stopped
            .chain(
                was.iter()
                    .filter(|name| !now.contains(name))
                    .map(|name| (name, false)),
            )
            .collect()
    }

    fn diff(&self, task: &Task) -> String {
        self.was
            .content()
            .zip(self.now.content())
            .map_or(String::new(), |(was, now)| file::diff(task, &was, &now))
    }
}

/// `None` if the subject is not watched, or its baseline cannot be read.
fn baseline_of(task: &Task, subject: &Subject) -> Option<Baseline> {
    Baseline::parse(&fs::read(subject.file(task)).ok()?).ok()
}

/// Whether a path is watched, and is not as the last change left it.
pub(crate) fn differs(task: &Task, path: &Path, now: &Stamp) -> bool {
    matches!(baseline_of(task, &Subject::Path(path.to_owned())), Some(Baseline { condition: Condition::Path(was), .. }) if was != *now)
}

/// Whether a file holds just what a change wrote there whole.
pub(crate) fn is_as_written(task: &Task, path: &Path, now: &Stamp) -> bool {
    let was = baseline_of(task, &Subject::Path(path.to_owned())).filter(|was| was.is_written);
    matches!(was, Some(Baseline { condition: Condition::Path(was), .. }) if was.shape == now.shape)
}

/// Whether the last change left a secret in the file. Somebody may have put another in its place,
/// which no mask knows.
pub(crate) fn was_left_secret(task: &Task, subject: &Subject) -> bool {
    baseline_of(task, subject).is_some_and(|was| was.is_secret)
}

/// Whether a path is just as `job` left it when it ended.
pub(crate) fn is_as_left_by(task: &Task, job: &str, subject: &Subject) -> bool {
    baseline_of(task, subject).is_some_and(|was| {
        was.job == job && was.condition == Observer::new(task).observe(subject).condition
    })
}

/// Whether `job` was the last to change a subject, and somebody has altered that since.
pub(crate) fn has_drifted_from(task: &Task, job: &str, subject: &Subject) -> bool {
    baseline_of(task, subject).is_some_and(|was| was.job == job)
        && !is_as_left_by(task, job, subject)
}

/// The watched services that are as a change left them.
pub(crate) fn undrifted_services(task: &Task) -> Vec<Subject> {
    let observer = Observer::new(task);
    let services = baselines(task)
        .unwrap_or_default()
        .into_iter()
        .filter(|was| matches!(was.subject, Subject::Service(_)));
    services
        .filter(|was| observer.observe(&was.subject).condition == was.condition)
        .map(|was| was.subject)
        .collect()
}

/// Whether a job other than this one has asked for the package to be installed.
pub(crate) fn is_wanted_apart_from(task: &Task, package: &str, job: &str) -> bool {
    baseline_of(task, &Subject::Package(package.to_owned())).is_some_and(|was| {
        was.job != job && was.condition == Condition::Package { installed: true }
    })
}

/// Each watched link that is still as a change left it, with that change's job.
pub(crate) fn links(task: &Task) -> Result<Vec<(PathBuf, String)>, Problem> {
    let link_of = |was: Baseline| match (was.subject, was.condition) {
        (
            Subject::Path(path),
            Condition::Path(Stamp {
                shape: Shape::Link { target },
                ..
            }),
        ) => fs::read_link(&path)
            .is_ok_and(|now| now == target)
            .then_some((path, was.job)),
        _ => None,
    };
    Ok(baselines(task)?.into_iter().filter_map(link_of).collect())
}

pub(crate) fn drift(task: &Task) -> Result<Value, Problem> {
    let (watched, drifted) = compare(task, &[])?;
    // Without `look-private`, only what every user could read both then and now is shown.
    let row = |pair: &Drifted| {
        let Drifted { was, now } = pair;
        let (name, differences) = if task.may_read_private() || !was.is_hidden && !now.is_hidden {
            (was.subject.to_string(), pair.differences())
        } else {
            (
                "(in a private folder)".to_owned(),
                vec!["not shown without the class `look-private`".to_owned()],
            )
        };
        let is_shown =
            task.may_read_private() || [was, now].iter().all(|it| it.is_public && !it.is_hidden);
        let diff = if is_shown {
            pair.diff(task)
        } else {
            String::new()
        };
        json!({"kind": was.subject.kind(), "name": name, "job": was.job, "differences": differences, "diff": diff})
    };
    Ok(json!({"watched": watched, "drift": drifted.iter().map(row).collect::<Vec<_>>()}))
}

pub(crate) fn drifted_subjects(task: &Task, only: &[String]) -> Result<Vec<Subject>, Problem> {
    Ok(compare(task, only)?
        .1
        .into_iter()
        .map(|pair| pair.was.subject)
        .collect())
}

/// The new baseline is taken when the change ends, as for any other.
pub(crate) fn plan_accepting<'a>(task: &Task, subject: &Subject) -> Result<Plan<'a>, Problem> {
    let summary = format!("accept {subject}");
    let Some(pair) = compare(task, &[subject.to_string()])?
        .1
        .into_iter()
        .find(|pair| pair.was.subject == *subject)
    else {
        return Ok(Plan::reached(summary));
    };
    let entry = Entry {
        summary,
        notes: pair.differences(),
        diff: pair.diff(task),
        ..Entry::default()
    };
    Ok(Plan::to(
        entry,
        format!("{:?}", pair.now.condition),
        |change| {
            change.add_inverse(UndoAction::Restore(Goal::Unaccept(
                pair.was.subject,
                change.record.job.clone(),
            )));
            change.took_effect();
            Ok(())
        },
    ))
}

/// The baseline from before an acceptance can come back only if no later change has taken another.
pub(crate) fn check_last_changed_by(
    task: &Task,
    subject: &Subject,
    job: &str,
) -> Result<(), Problem> {
    match baseline_of(task, subject).filter(|was| was.job != job) {
        Some(was) => Err(Problem::new(
            ErrorCode::ChangedSince,
            format!("{} has changed it since, so that stays normal", was.job),
        )),
        None => Ok(()),
    }
}
