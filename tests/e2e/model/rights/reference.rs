//! Who may do what, said as plainly as it can be. It shares no code with the core.

use std::collections::{BTreeMap, BTreeSet};

use drover_core::dispatch::StepId;
use drover_proto::{
    ids::{JobId, NodeId},
    v1::Intent,
};

pub const OWNER: &str = "owner";
pub const PEOPLE: [&str; 2] = ["alice", "bob"];
pub const NODES: [&str; 4] = ["desk", "web-1", "web-2", "web-3"];
/// A node that links by a person's sign-in, and that person. Its name makes it a job's first node.
pub const OWN_NODE: (&str, &str) = ("desk", "alice");

pub fn person_id(name: &str) -> String {
    format!(
        "p_{}",
        if name == OWNER { "0" } else { &name[..1] }.repeat(12)
    )
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    Prod,
    Test,
}

#[derive(Clone)]
pub struct Grant {
    pub person: &'static str,
    pub role: &'static str,
    pub scope: Scope,
}

#[derive(Clone)]
pub struct Token {
    pub id: String,
    pub grant: Grant,
    pub ends_ms: u64,
}

#[derive(Clone)]
pub struct Submitted {
    pub id: JobId,
    pub person: &'static str,
    pub token: Option<String>,
    pub is_approved: bool,
}

/// An attempt that the core has decided to send.
pub struct Offered {
    pub node: NodeId,
    pub step: StepId,
    /// It says something only about a step of a change.
    pub intent: Intent,
}

#[derive(Clone, Default)]
pub struct Reference {
    pub grants: Vec<Grant>,
    pub tokens: Vec<Token>,
    pub disabled: BTreeSet<&'static str>,
    pub removed: BTreeSet<&'static str>,
    /// The `env` label of each node that has one.
    pub labels: BTreeMap<&'static str, &'static str>,
    /// Where a second person is wanted.
    pub policy: Option<Scope>,
    pub jobs: Vec<Submitted>,
    sent: BTreeSet<(StepId, NodeId)>,
}

impl Scope {
    pub fn selector(self) -> &'static str {
        match self {
            Self::All => "",
            Self::Prod => "env=prod",
            Self::Test => "env=test",
        }
    }
}

impl Offered {
    pub fn kind(&self) -> &'static str {
        match self.intent {
            _ if self.step.step == 0 => "command",
            Intent::Apply => "apply",
            Intent::Undo => "undo",
            _ => "preview",
        }
    }
}

impl Reference {
    pub fn end_tokens_of(&mut self, person: &str) {
        for token in &mut self.tokens {
            if token.grant.person == person {
                token.ends_ms = 0;
            }
        }
    }

    /// Panics if the offer must not be made. Returns false for one that was made before: what has
    /// been sent runs on, and is offered again when its node links again.
    pub fn check(&mut self, offer: &Offered, now_ms: u64) -> bool {
        if !self.sent.insert((offer.step.clone(), offer.node.clone())) {
            return false;
        }
        let Offered { node, step, .. } = offer;
        let job = self.jobs.iter().find(|job| job.id == step.job).unwrap();
        assert!(
            self.allows(job, node, now_ms),
            "{step:?} was sent to {node} on a right that {} has lost",
            job.person
        );
        let wants_second_person =
            offer.kind() != "preview" && self.policy.is_some_and(|scope| self.covers(scope, node));
        assert!(
            job.is_approved || !wants_second_person,
            "{step:?} was sent to {node} without a second person"
        );
        true
    }

    fn allows(&self, job: &Submitted, node: &str, now_ms: u64) -> bool {
        if self.disabled.contains(job.person) || self.removed.contains(job.person) {
            return false;
        }
        let operates = |grant: &Grant| grant.role == "operator" && self.covers(grant.scope, node);
        let mut held = self
            .grants
            .iter()
            .filter(|grant| grant.person == job.person);
        // Whoever has any role may use a node of their own.
        let by_person = if node == OWN_NODE.0 {
            job.person == OWN_NODE.1 && held.next().is_some()
        } else {
            held.any(operates)
        };
        let by_token = job.token.as_ref().is_none_or(|id| {
            self.tokens
                .iter()
                .any(|token| token.id == *id && now_ms < token.ends_ms && operates(&token.grant))
        });
        by_person && by_token
    }

    fn covers(&self, scope: Scope, node: &str) -> bool {
        let env = self.labels.get(node).copied();
        match scope {
            Scope::All => true,
            Scope::Prod => env == Some("prod"),
            Scope::Test => env == Some("test"),
        }
    }
}
