//! The relay's whole core, under generated histories of grants, revocations, relabelling, tokens,
//! policies, approvals, submissions, links and restarts. Each attempt that it sends is held against
//! a plain model of who may do what at that moment.

mod reference;
mod relay;

use std::collections::BTreeMap;

use drover_core::{
    Operator, Selection,
    commands::{
        AddGrant, CreateToken, DecideOnJob, DeletePolicy, LabelNodes, RemoveGrant, RemovePerson,
        RevokeToken, SetPolicy, Tick, UpdatePerson,
    },
};
use drover_ops::{change::Change, operations::command::Command};
use drover_proto::{
    ids::{self, JobId},
    v1::{
        Consent, Decision, GrantRequest, NodeSet, Pace, PermissionClass, Policy, SubmitRequest,
        TokenRequest, decision::Verdict,
    },
};
use fastrand::Rng;
use reference::{Grant, NODES, OWNER, PEOPLE, Reference, Scope, Submitted, Token, person_id};
use relay::Relay;
use serde_json::json;

const SEEDS: u64 = 200;
const STEPS: usize = 250;

struct World {
    rng: Rng,
    relay: Relay,
    reference: Reference,
    /// The reference as of the last commit, to which a crash takes it back.
    committed: Reference,
    /// How often each thing has happened that the histories are meant to reach.
    seen: BTreeMap<&'static str, u32>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            relay: Relay::new(),
            reference: Reference::default(),
            committed: Reference::default(),
            seen: BTreeMap::new(),
        };
        for person in PEOPLE {
            world.add_grant(person, "operator", Scope::All);
        }
        for node in NODES {
            world.relay.link(node);
        }
        world.commit();
        world
    }

    fn step(&mut self) {
        let person = self.pick(&PEOPLE);
        let node = self.pick(&NODES);
        let role = self.pick(&["operator", "operator", "viewer"]);
        let scope = self.pick(&[Scope::All, Scope::Prod, Scope::Test]);
        match self.rng.u32(..200) {
            0..40 => self.submit(person),
            40..100 => self.relay.answer_some(&mut self.rng),
            100..115 => self.relay.link(node),
            115..120 => self.relay.unlink(node),
            120..136 => self.add_grant(person, role, scope),
            136..144 => self.remove_grants(person, role),
            144..154 => self.relabel(node),
            154..162 => self.create_token(person, role, scope),
            162..165 => self.revoke_token(),
            165..170 => self.change_policy(scope),
            170..182 => self.approve(),
            182..187 => self.set_active(person),
            187 => self.remove_person(person),
            188..192 => self.restart(),
            _ => self.pass_time(),
        }
        self.check();
        // Several commands may share a commit, and a crash may come before it.
        if self.rng.u8(..4) > 0 {
            self.commit();
        }
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    /// Holds each offer of the last command against the rights that it left behind.
    fn check(&mut self) {
        for offer in self.relay.take_new_offers() {
            if self.reference.check(&offer, self.relay.now_ms) {
                *self.seen.entry(offer.kind()).or_default() += 1;
            }
        }
    }

    fn commit(&mut self) {
        self.relay.commit();
        self.committed = self.reference.clone();
    }

    fn restart(&mut self) {
        self.reference = self.committed.clone();
        self.relay.now_ms += self.pick(&[10, 5000]);
        self.relay.restart();
    }

    fn pass_time(&mut self) {
        self.relay.now_ms += self.pick(&[250, 5000]);
        // Any other command may come before the next tick.
        if self.rng.bool() {
            self.relay.apply(Tick {
                forget_tokens_before_ms: 0,
            });
        }
    }

    fn owner(&self) -> Operator {
        self.relay.operator(OWNER, None)
    }

    fn add_grant(&mut self, person: &'static str, role: &'static str, scope: Scope) {
        let by = &self.owner();
        let request = &GrantRequest {
            holder: person.to_owned(),
            role: role.to_owned(),
            selector: scope.selector().to_owned(),
        };
        if self.relay.apply(AddGrant { by, request }).is_ok() {
            self.reference.grants.push(Grant {
                person,
                role,
                scope,
            });
        }
    }

    fn remove_grants(&mut self, person: &'static str, role: &'static str) {
        let by = &self.owner();
        let request = &GrantRequest {
            holder: person.to_owned(),
            role: role.to_owned(),
            selector: String::new(),
        };
        if self.relay.apply(RemoveGrant { by, request }).is_ok() {
            self.reference
                .grants
                .retain(|grant| grant.person != person || grant.role != role);
        }
    }

    fn relabel(&mut self, node: &'static str) {
        let by = &self.owner();
        let env = self.pick(&["prod", "test"]);
        let selection = &Selection::new(by.principal(), node, None).unwrap();
        let set = &[("env".to_owned(), env.to_owned())].into();
        if self
            .relay
            .apply(LabelNodes {
                by,
                selection,
                set,
                remove: &[],
            })
            .is_ok()
        {
            self.reference.labels.insert(node, env);
        }
    }

    fn create_token(&mut self, person: &'static str, role: &'static str, scope: Scope) {
        let by = &self.relay.operator(person, None);
        let request = &TokenRequest {
            role: role.to_owned(),
            selector: scope.selector().to_owned(),
            expires_in_ms: self.pick(&[4000, 600_000]),
            ..TokenRequest::default()
        };
        let secret = &ids::random::<32>();
        if let Ok(made) = self.relay.apply(CreateToken {
            by,
            request,
            secret,
        }) {
            self.reference.tokens.push(Token {
                id: made.token.unwrap().id,
                grant: Grant {
                    person,
                    role,
                    scope,
                },
                ends_ms: self.relay.now_ms + request.expires_in_ms,
            });
        }
    }

    fn revoke_token(&mut self) {
        let by = &self.owner();
        if let Some(token) = self.rng.choice(&mut self.reference.tokens)
            && self
                .relay
                .apply(RevokeToken {
                    by,
                    name: &token.id,
                })
                .is_ok()
        {
            token.ends_ms = 0;
        }
    }

    fn change_policy(&mut self, scope: Scope) {
        let by = &self.owner();
        if self.reference.policy.take().is_some() {
            self.relay
                .apply(DeletePolicy { by, name: "second" })
                .unwrap();
            return;
        }
        let policy = Policy {
            name: "second".to_owned(),
            classes: vec![
                PermissionClass::Command.into(),
                PermissionClass::Change.into(),
            ],
            reach: Some(NodeSet {
                selector: scope.selector().to_owned(),
                ..NodeSet::default()
            }),
            ..Policy::default()
        };
        self.relay.apply(SetPolicy { by, policy }).unwrap();
        self.reference.policy = Some(scope);
    }

    /// The owner submits nothing, and so is always a second person.
    fn approve(&mut self) {
        let by = &self.owner();
        let Some(job) = self.reference.jobs.iter_mut().nth_back(self.rng.usize(..3)) else {
            return;
        };
        let decision = &Decision {
            job: job.id.to_string(),
            verdict: Verdict::Approve.into(),
            ..Decision::default()
        };
        if self.relay.apply(DecideOnJob { by, decision }) == Ok(true) {
            job.is_approved = true;
            *self.seen.entry("approval").or_default() += 1;
        }
    }

    fn set_active(&mut self, person: &'static str) {
        if self.reference.removed.contains(person) {
            return;
        }
        let active = self.reference.disabled.remove(person);
        if !active {
            self.reference.disabled.insert(person);
            self.reference.end_tokens_of(person);
        }
        let person = relay::person(person, active);
        // Sign-in stores a person before it tells the core, but the model has one store for both.
        self.relay.change_person(&person.id, Some(person.clone()));
        self.relay.apply(UpdatePerson { person });
    }

    fn remove_person(&mut self, person: &'static str) {
        self.reference.removed.insert(person);
        let id = &person_id(person);
        self.relay.change_person(id, None);
        self.relay.apply(RemovePerson { id });
    }

    fn submit(&mut self, person: &'static str) {
        let own = self
            .reference
            .tokens
            .iter()
            .filter(|token| token.grant.person == person);
        let token = self
            .rng
            .choice(own.collect::<Vec<_>>())
            .map(|token| token.id.clone())
            .filter(|_| self.rng.bool());
        let is_change = self.rng.u8(..4) == 0;
        let pace = Pace {
            concurrency: self.rng.u32(..2),
            ..Pace::default()
        };
        let selector = self.pick(&["all", "all", "env=prod", "env=test"]);
        self.submit_job(person, token, is_change, pace, selector);
    }

    fn submit_job(
        &mut self,
        person: &'static str,
        token: Option<String>,
        is_change: bool,
        pace: Pace,
        selector: &str,
    ) {
        let call = if is_change {
            let steps = vec![json!({"step": "reboot"}).as_object().unwrap().clone()];
            Change {
                steps,
                ..Change::default()
            }
            .to_call()
        } else {
            Command {
                argv: vec!["true".into()],
                ..Command::default()
            }
            .to_call()
        };
        let id = JobId::from(format!("j_{:012}", self.reference.jobs.len()));
        let request = SubmitRequest {
            job: id.to_string(),
            selector: selector.to_owned(),
            body: call.unwrap().encode().unwrap().into(),
            pace: Some(pace),
            wait_online_ms: 600_000,
            consent: Some(Consent {
                approve: true,
                ..Consent::default()
            }),
            ..SubmitRequest::default()
        };
        let by = self.relay.operator(person, token.clone());
        if self.relay.submit(&by, &request).is_ok() {
            self.reference.jobs.push(Submitted {
                id,
                person,
                token,
                is_approved: false,
            });
        }
    }
}

#[test]
fn nothing_is_sent_on_a_right_that_has_gone() {
    let mut seen = BTreeMap::<&str, u32>::new();
    for seed in 0..SEEDS {
        let history = std::panic::catch_unwind(|| {
            let mut world = World::new(seed);
            for _ in 0..STEPS {
                world.step();
            }
            world
        });
        let Ok(world) = history else {
            panic!("with seed {seed}")
        };
        for (what, count) in world.seen {
            *seen.entry(what).or_default() += count;
        }
        *seen.entry("withdrawal").or_default() += world.relay.withdrawals;
    }
    for what in ["command", "preview", "apply", "approval", "withdrawal"] {
        assert!(
            seen.get(what) > Some(&50),
            "too little was tested: {seen:?}"
        );
    }
}

/// Taking the person's own node away ends its attempt, which makes room for the job's next node.
#[test]
fn a_removed_person_s_job_does_not_move_on_from_their_own_node() {
    let mut world = World::new(0);
    let pace = Pace {
        concurrency: 1,
        ..Pace::default()
    };
    world.submit_job(reference::OWN_NODE.1, None, false, pace, "all");
    world.check();
    assert_eq!(world.seen["command"], 1);

    world.remove_person(reference::OWN_NODE.1);
    assert!(world.relay.take_new_offers().is_empty());
}

#[test]
fn a_job_that_its_submitter_approved_stops_when_the_policy_comes_back() {
    let mut world = World::new(0);
    let person = reference::OWN_NODE.1;
    let pace = Pace {
        concurrency: 1,
        ..Pace::default()
    };
    world.change_policy(Scope::All);
    world.submit_job(person, None, false, pace, "all");
    world.change_policy(Scope::All);

    let by = &world.relay.operator(person, None);
    let decision = &Decision {
        job: world.reference.jobs[0].id.to_string(),
        verdict: Verdict::Approve.into(),
        ..Decision::default()
    };
    assert_eq!(world.relay.apply(DecideOnJob { by, decision }), Ok(true));
    world.check();
    assert_eq!(world.seen["command"], 1);
    world.commit();

    world.change_policy(Scope::All);
    world.commit();
    assert_eq!(world.relay.withdrawals, 1);
}
