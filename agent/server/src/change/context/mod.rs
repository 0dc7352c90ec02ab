//! What every kind of step is written against: the two traits that it implements, and what it is
//! given.

mod goal;
pub(crate) mod guard_service;
mod request;
mod run;

pub(crate) use drover_ops::change::Step;
pub(crate) use goal::{Goal, GoalKind, Goals, Plan, Scope, entry_of};
pub(crate) use request::{Request, StepExecutor};
pub(crate) use run::ChangeRun;
