//! Compares subjects with their baselines, and says how they differ.

use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};

use super::{baselines, observe::Observer};
use crate::{
    change::{
        inspect::diff,
        record::{Baseline, Condition, Subject},
    },
    files::{PinnedPath, Shape},
    task::Task,
};

/// A baseline that no longer holds, and what was found instead.
pub(crate) struct Drifted {
    pub was: Baseline,
    pub now: Baseline,
}

pub(crate) struct Comparison {
    /// How many subjects were compared.
    pub watched: usize,
    pub drifted: Vec<Drifted>,
}

/// Compares the subjects that `only` names, or all if it names none.
pub(crate) fn compare(task: &Task, only: &[String]) -> Result<Comparison, Problem> {
    let mut watched = baselines::all(task)?;
    for name in only {
        if !watched.iter().any(|was| is_named(&was.subject, name)) {
            return Err(Problem::new(
                ErrorCode::NotWatched,
                format!("no change has touched {name} here, so it cannot drift"),
            ));
        }
    }
    watched.retain(|was| only.is_empty() || only.iter().any(|name| is_named(&was.subject, name)));
    let observer = Observer::new(task);
    let mut comparison = Comparison {
        watched: watched.len(),
        drifted: Vec::new(),
    };
    for was in watched {
        let now = observer.observe(&was.subject);
        if was.condition != now.condition {
            comparison.drifted.push(Drifted { was, now });
        }
    }
    Ok(comparison)
}

fn is_named(subject: &Subject, name: &str) -> bool {
    match subject {
        Subject::Path(path) => PinnedPath::real_names(name.as_ref()).contains(path),
        Subject::Service(own) | Subject::Package(own) => {
            own == name || *own == format!("{name}.service")
        }
    }
}

/// Answers the operation `drift`.
pub(crate) fn report(task: &Task) -> Result<Value, Problem> {
    let Comparison { watched, drifted } = compare(task, &[])?;
    let rows: Vec<Value> = drifted.iter().map(|pair| pair.to_row(task)).collect();
    Ok(json!({"watched": watched, "drift": rows}))
}

impl Drifted {
    /// Without `look-private`, only what every user could read both then and now is shown.
    fn to_row(&self, task: &Task) -> Value {
        let Self { was, now } = self;
        let shows_name = task.may_read_private() || !was.is_hidden && !now.is_hidden;
        let shows_content = task.may_read_private() || shows_name && was.is_public && now.is_public;
        let (name, differences) = if shows_name {
            (was.subject.to_string(), self.differences())
        } else {
            (
                "(in a private folder)".to_owned(),
                vec!["not shown without the class `look-private`".to_owned()],
            )
        };
        json!({
            "kind": was.subject.kind(),
            "name": name,
            "job": was.job,
            "differences": differences,
            "diff": if shows_content { self.diff(task) } else { String::new() },
        })
    }

    /// Gives a phrase for each difference.
    pub(crate) fn differences(&self) -> Vec<String> {
        let mut phrases = Vec::new();
        match (&self.was.condition, &self.now.condition) {
            (Condition::Path(was), Condition::Path(now)) if now.shape == Shape::Absent => {
                phrases.push(format!("the {} is gone", was.shape.noun()))
            }
            (Condition::Path(was), Condition::Path(now)) => {
                if was.shape.is_file() && now.shape.is_file() && was.shape != now.shape {
                    phrases.push("content".to_owned());
                }
                phrases.extend(was.differences(now));
            }
            (
                Condition::Service {
                    running: ran,
                    boot: was,
                    ..
                },
                Condition::Service { running, boot, .. },
            ) => {
                if ran != running {
                    phrases.push(run_change(*ran).to_owned());
                }
                if was != boot {
                    phrases.push(format!(
                        "{was} → {}",
                        if boot.is_empty() { "gone" } else { boot }
                    ));
                }
                for (name, ran) in self.changed_members() {
                    phrases.push(format!("{name} {}", run_change(ran)));
                }
            }
            (_, Condition::Package { installed: true }) => {
                phrases.push("absent → installed".to_owned())
            }
            (_, Condition::Package { installed: false }) => {
                phrases.push("installed → absent".to_owned())
            }
            (_, Condition::Unknown(why)) => phrases.push(why.clone()),
            _ => phrases.push("it can be read again".to_owned()),
        }
        phrases
    }

    /// Of a service that still runs, this lists each member that has started or stopped, and
    /// whether it ran.
    pub(crate) fn changed_members(&self) -> Vec<(&String, bool)> {
        let (Some(were_down), Some(are_down)) = (members_down(&self.was), members_down(&self.now))
        else {
            return Vec::new();
        };
        let stopped = are_down.iter().filter(|name| !were_down.contains(name));
        let started = were_down.iter().filter(|name| !are_down.contains(name));
        stopped
            .map(|name| (name, true))
            .chain(started.map(|name| (name, false)))
            .collect()
    }

    /// This is empty unless both contents are kept.
    pub(crate) fn diff(&self, task: &Task) -> String {
        match (self.was.content(), self.now.content()) {
            (Some(was), Some(now)) => diff::of_versions(task, &was, &now),
            _ => String::new(),
        }
    }
}

fn run_change(ran: bool) -> &'static str {
    if ran {
        "running → stopped"
    } else {
        "stopped → running"
    }
}

/// Returns `None` for anything but a running service.
fn members_down(baseline: &Baseline) -> Option<&[String]> {
    match &baseline.condition {
        Condition::Service {
            running: true,
            down,
            ..
        } => Some(down),
        _ => None,
    }
}
