//! How a script's steps have ended, and what that makes of the script. There is no I/O here.

use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use serde_json::{Value, json};

pub struct Tally {
    total: usize,
    continues_on_error: bool,
    pub tried: usize,
    failures: Vec<FailedStep>,
}

struct FailedStep {
    index: usize,
    name: String,
    report: Report,
}

pub fn describe_problem(problem: &Problem) -> Value {
    json!({"code": problem.code, "message": problem.message})
}

impl Tally {
    pub fn new(total: usize, continues_on_error: bool) -> Self {
        Self {
            total,
            continues_on_error,
            tried: 0,
            failures: Vec::new(),
        }
    }

    /// Takes the report of the next step, and says whether the script goes on.
    pub fn record(&mut self, name: String, report: Report) -> bool {
        let index = self.tried;
        self.tried += 1;
        if report.outcome().is_success() {
            return true;
        }
        self.failures.push(FailedStep {
            index,
            name,
            report,
        });
        self.continues_on_error
    }

    pub fn succeeded(&self) -> usize {
        self.tried - self.failures.len()
    }

    /// An abort that comes after this has stopped nothing.
    pub fn is_complete(&self) -> bool {
        self.succeeded() == self.total
    }

    pub fn describe_failures(&self) -> Value {
        let describe = |step: &FailedStep| {
            json!({
                "index": step.index, "action": step.name,
                "error": step.report.error.as_ref().map(describe_problem),
                "skipped": self.continues_on_error,
            })
        };
        self.failures.iter().map(describe).collect()
    }

    /// A step that may have taken effect outweighs all else, since nobody may simply play it again.
    pub fn verdict(&self, aborted: bool) -> Report {
        let total = self.total;
        let is_uncertain = |step: &&FailedStep| step.report.outcome() == Outcome::Uncertain;
        if let Some(step) = self.failures.iter().find(is_uncertain) {
            return step.as_verdict();
        }
        if aborted {
            let done = self.succeeded();
            let message = format!("the script was aborted with {done} of {total} steps done");
            return Report::because(Outcome::Cancelled, ErrorCode::BrowserScriptAborted, message);
        }
        match self.failures.last() {
            None => Report::of(Outcome::Succeeded),
            Some(step) if !self.continues_on_error => step.as_verdict(),
            Some(_) => {
                let indices: Vec<String> = self
                    .failures
                    .iter()
                    .map(|step| step.index.to_string())
                    .collect();
                let message = format!(
                    "{} of {total} steps failed, at index {}",
                    indices.len(),
                    indices.join(", ")
                );
                Report::because(
                    Outcome::Failed,
                    ErrorCode::BrowserScriptPartialFailure,
                    message,
                )
            }
        }
    }
}

impl FailedStep {
    fn as_verdict(&self) -> Report {
        let Problem { code, message } = self.report.error.clone().unwrap_or_default();
        let outcome = match self.report.outcome() {
            // The script as a whole was not refused, once an earlier step has run.
            Outcome::Refused if self.index > 0 => Outcome::Failed,
            outcome => outcome,
        };
        let message = format!("step {} ({}): {message}", self.index, self.name);
        Report {
            phase: self.report.phase.clone(),
            ..Report::because(outcome, ErrorCode::from_wire(&code), message)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(steps: &[Outcome], continues_on_error: bool, aborted: bool) -> Outcome {
        let mut tally = Tally::new(steps.len(), continues_on_error);
        for outcome in steps {
            if !tally.record("click".to_owned(), Report::of(*outcome)) {
                break;
            }
        }
        tally.verdict(aborted).outcome()
    }

    #[test]
    fn a_script_is_refused_only_if_no_step_has_run() {
        assert_eq!(verdict(&[Outcome::Refused], false, false), Outcome::Refused);
        assert_eq!(
            verdict(&[Outcome::Succeeded, Outcome::Refused], false, false),
            Outcome::Failed
        );
    }

    #[test]
    fn an_uncertain_step_outweighs_later_failures_and_an_abort() {
        let steps = [Outcome::Uncertain, Outcome::Failed];
        assert_eq!(verdict(&steps, true, false), Outcome::Uncertain);
        assert_eq!(verdict(&steps, true, true), Outcome::Uncertain);
        assert_eq!(verdict(&[Outcome::Failed], true, true), Outcome::Cancelled);
    }
}
