//! The real core, over a store that is a few maps and nodes that succeed at whatever they are sent.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use bytes::Bytes;
use drover_core::{
    Admission, Applicant, Command, Continuity, Core, Effects, NewJob, Operator, Principal, Runs,
    Selection, SignedInOwner, StoredState, Submission, Writes,
    access::{Access, AccessRecord, OpenJob, Person},
    check_request,
    commands::{AdmitNode, BeginCommit, EndCommit, RecordResult, SubmitJob, Unlink},
    dispatch::{AttemptRow, AttemptState, StepId, StoredStep},
    fleet::{Absence, ConnectionId, Lease, LinkId, NodeClocks, NodeRecord, Owner},
    rollout::{Progress, StoredNode, StoredRollout},
};
use drover_proto::{
    ids::{JobId, NodeId},
    v1::{
        Facts, Hello, Intent, Kind, Outcome, PreviewSummary, Problem, RelayInfo, Report, Rollout,
        SubmitRequest, relay_frame::Frame,
    },
};
use fastrand::Rng;
use prost::Message;

use super::reference::{NODES, OWN_NODE, OWNER, Offered, PEOPLE, person_id};

pub struct Relay {
    pub now_ms: u64,
    /// How many times the core has stored that it took work back.
    pub withdrawals: u32,
    core: Core,
    store: Store,
    unstored: Unstored,
    new_offers: Vec<Offered>,
    links: BTreeMap<NodeId, LinkId>,
    connections: u64,
    /// The attempts that have reached their nodes, and have no result yet.
    running: Vec<(NodeId, StepId)>,
}

#[derive(Default)]
struct Unstored {
    writes: Writes,
    frames: Vec<(LinkId, Frame)>,
    people: Vec<(String, Option<Person>)>,
}

#[derive(Default)]
struct Store {
    nodes: BTreeMap<NodeId, NodeRecord>,
    people: BTreeMap<String, Person>,
    access: BTreeMap<(&'static str, String), Vec<u8>>,
    jobs: BTreeMap<JobId, NewJob>,
    finished: Vec<JobId>,
    rollouts: BTreeMap<JobId, Rollout>,
    /// The rows are in order of step, and then of position.
    attempts: BTreeMap<(StepId, u32), Box<AttemptRow>>,
    runs: Runs,
    last_run: Option<drover_core::dispatch::Run>,
    /// The mark of the last commit, which the relay's machine remembers.
    mark: Bytes,
}

pub fn person(name: &str, active: bool) -> Person {
    Person {
        id: person_id(name),
        name: name.to_owned(),
        groups: Vec::new(),
        active,
    }
}

fn facts() -> Facts {
    Facts {
        capacity: 1,
        revision: u32::MAX,
        ..Facts::default()
    }
}

fn owner_of(node: &str) -> Option<Owner> {
    (node == OWN_NODE.0).then(|| Owner {
        id: person_id(OWN_NODE.1),
        name: OWN_NODE.1.to_owned(),
    })
}

impl Relay {
    pub fn new() -> Self {
        let store = Store::new();
        let now_ms = 1_000_000;
        let (core, _nothing_is_open) = store.restore(now_ms);
        Self {
            now_ms,
            withdrawals: 0,
            core,
            store,
            unstored: Unstored::default(),
            new_offers: Vec::new(),
            links: BTreeMap::new(),
            connections: 0,
            running: Vec::new(),
        }
    }

    pub fn apply<C: Command>(&mut self, command: C) -> C::Reply {
        let (reply, effects) = self.core.apply(self.now_ms, command);
        self.take_effects(effects);
        reply
    }

    fn take_effects(&mut self, effects: Effects) {
        for (link, frame) in &effects.frames {
            if let Frame::Offer(offer) = frame {
                self.new_offers.push(Offered {
                    node: link.node.clone(),
                    step: offer.attempt.as_ref().unwrap().into(),
                    intent: offer
                        .node_context
                        .as_ref()
                        .map_or_else(Intent::default, |context| context.intent()),
                });
            }
        }
        self.unstored.writes.merge(effects.writes);
        self.unstored.frames.extend(effects.frames);
    }

    pub fn take_new_offers(&mut self) -> Vec<Offered> {
        std::mem::take(&mut self.new_offers)
    }

    /// `None` removes the person from the store, at the next commit.
    pub fn change_person(&mut self, id: &str, person: Option<Person>) {
        self.unstored.people.push((id.to_owned(), person));
    }

    /// Stores the batch, and then lets its frames reach the nodes.
    pub fn commit(&mut self) {
        let Unstored {
            writes,
            frames,
            people,
        } = std::mem::take(&mut self.unstored);
        let (stamp, mark) = self.apply(BeginCommit {});
        self.withdrawals += writes
            .audit
            .iter()
            .filter(|entry| entry.action == "withdraw")
            .count() as u32;
        self.store.save(writes);
        for (id, person) in people {
            put(&mut self.store.people, id, person);
        }
        if let Some(runs) = stamp.runs {
            self.store.runs = runs;
        }
        self.store.last_run = Some(stamp.run);
        self.store.mark = mark;
        self.apply(EndCommit {});
        for (link, frame) in frames {
            let attempt = match frame {
                Frame::Offer(offer) => offer.attempt,
                Frame::Ask(ask) => ask.attempt,
                _ => continue,
            };
            let running = (link.node, StepId::from(&attempt.unwrap()));
            if !self.running.contains(&running) {
                self.running.push(running);
            }
        }
    }

    /// Whatever was not committed is lost.
    pub fn restart(&mut self) {
        self.unstored = Unstored::default();
        self.links.clear();
        let (core, effects) = self.store.restore(self.now_ms);
        self.core = core;
        self.take_effects(effects);
    }

    pub fn operator(&self, person: &str, token: Option<String>) -> Operator {
        let sign_in = token
            .clone()
            .unwrap_or_else(|| format!("sign-in of {person}"));
        let principal = Principal {
            token,
            ..Principal::person(&person_id(person))
        };
        self.core.operator(person.to_owned(), sign_in, principal)
    }

    pub fn submit(&mut self, by: &Operator, request: &SubmitRequest) -> Result<(), Problem> {
        let (call, change) = check_request(request).unwrap();
        let nodes = &Selection::new(by.principal(), &request.selector, Some(Kind::Server))?;
        let devices = &Selection::new(by.principal(), "all", Some(Kind::Device))?;
        let submission = &Submission {
            by,
            request,
            call: &call,
            needs: &drover_ops::access::needs(&call),
            nodes,
            change: change.as_ref().map(|change| (change, devices)),
        };
        self.apply(SubmitJob { submission })?;
        Ok(())
    }

    pub fn link(&mut self, node: &'static str) {
        self.connections += 1;
        let applicant = &Applicant {
            hello: Hello {
                public_key: node.into(),
                process: 1,
                facts: Some(facts()),
                ..Hello::default()
            },
            address: Ipv4Addr::LOCALHOST.into(),
            transport: "tcp",
            owner: owner_of(node).map(|owner| SignedInOwner {
                person_id: owner.id,
                name: owner.name,
                sign_in: None,
            }),
            connection: ConnectionId(self.connections),
            link_secret: String::new(),
            clocks: NodeClocks {
                monotonic_ms: self.now_ms,
                ahead_ms: 0,
            },
            relay_info: RelayInfo::default(),
        };
        // A person's own node is refused while they have no role.
        if let Ok(Admission::Linked(link)) = self.apply(AdmitNode {
            applicant,
            silent: None,
        }) {
            self.links.insert(link.node.clone(), link);
        }
    }

    pub fn unlink(&mut self, node: &str) {
        if let Some(link) = &self.links.remove(node) {
            self.apply(Unlink {
                link,
                absence: Absence::Broken,
                grace: Duration::ZERO,
            });
        }
    }

    pub fn answer_some(&mut self, rng: &mut Rng) {
        if self.running.is_empty() {
            return;
        }
        let (node, step) = self.running.swap_remove(rng.usize(..self.running.len()));
        // A node that is away is asked again when it links.
        if let Some(link) = &self.links.get(&node).cloned() {
            let report = Report {
                preview_summary: Some(PreviewSummary::default()),
                ..Report::of(Outcome::Succeeded)
            };
            self.apply(RecordResult { link, step, report });
        }
    }
}

fn put<K: Ord, V>(table: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => table.insert(key, value),
        None => table.remove(&key),
    };
}

impl Store {
    fn new() -> Self {
        let mut store = Self::default();
        for name in PEOPLE.into_iter().chain([OWNER]) {
            store.people.insert(person_id(name), person(name, true));
        }
        for name in NODES {
            let record = NodeRecord {
                id: name.into(),
                public_key: name.into(),
                name: name.to_owned(),
                kind: Kind::Server,
                owner: owner_of(name),
                admins_only: false,
                admin_labels: BTreeMap::new(),
                facts: facts(),
                ephemeral_ms: 0,
                last_seen_ms: 0,
                absence: Absence::Exited,
                revoked: false,
                lease: Lease::default(),
                noted: 0,
            };
            store.nodes.insert(name.into(), record);
        }
        store
    }

    fn save(&mut self, writes: Writes) {
        for (id, record) in writes.nodes {
            put(&mut self.nodes, id, record);
        }
        for (key, message) in writes.access {
            put(&mut self.access, key, message);
        }
        for job in writes.jobs {
            self.jobs.insert(job.spec.id.job.clone(), job);
        }
        for row in writes.attempts.into_values() {
            self.attempts
                .insert((row.id.clone(), row.attempt.position), row);
        }
        for (job, rollout) in writes.rollouts {
            self.rollouts.insert(job, *rollout);
        }
        for (job, paused) in writes.paused {
            self.jobs.get_mut(&job).unwrap().spec.paused = paused;
        }
        for (job, authorization) in writes.authorizations {
            self.jobs.get_mut(&job).unwrap().authorization = authorization;
        }
        self.finished
            .extend(writes.finished.into_iter().map(|(job, _)| job));
    }

    fn restore(&self, now_ms: u64) -> (Core, Effects) {
        let mut stored = StoredState {
            nodes: self.nodes.values().cloned().collect(),
            access: Access {
                people: self.people.clone(),
                roles: self.records(),
                grants: self.records(),
                tokens: self.records(),
                policies: self.records(),
            },
            ..StoredState::default()
        };
        for job in self.jobs.values() {
            self.restore_job(job, &mut stored);
        }
        let mut runs = self.runs.clone();
        runs.earlier.extend(self.last_run);
        let continuity = Continuity::new(now_ms, b"", runs, None, self.mark.to_vec());
        Core::restore(now_ms, stored, continuity, None)
    }

    fn records<T: AccessRecord>(&self) -> BTreeMap<String, T> {
        let of_kind = self.access.iter().filter(|((kind, _), _)| *kind == T::KIND);
        of_kind
            .map(|((_, key), message)| (key.clone(), T::decode(&message[..]).unwrap()))
            .collect()
    }

    fn restore_job(&self, job: &NewJob, stored: &mut StoredState) {
        let spec = job.spec.clone();
        let id = &job.spec.id.job;
        let rows = self
            .attempts
            .values()
            .map(Box::as_ref)
            .filter(|row| row.id.job == *id);
        let (nodes, steps): (Vec<&AttemptRow>, Vec<&AttemptRow>) =
            rows.clone().partition(|row| row.id.step == 0);
        if !self.finished.contains(id) {
            let outcome_of = |row: &&AttemptRow| {
                (
                    row.attempt.node.clone(),
                    (row.attempt.node_name.clone(), row.report.outcome()),
                )
            };
            let open = OpenJob {
                authorization: job.authorization.clone(),
                operator: job.operator.clone(),
                nodes: nodes.iter().map(outcome_of).collect(),
                ..OpenJob::default()
            };
            stored.open_jobs.insert(id.clone(), open);
        } else if rows
            .into_iter()
            .all(|row| matches!(row.attempt.state, AttemptState::Closed(_)))
        {
            return;
        }
        let Some(state) = self.rollouts.get(id).cloned() else {
            let attempts = nodes.iter().map(|row| row.attempt.clone()).collect();
            return stored.jobs.push(StoredStep {
                spec,
                cancelled: false,
                attempts,
            });
        };
        let node_of = |row: &&AttemptRow| {
            StoredNode::new(
                row.attempt.clone(),
                Progress::decode(&row.progress[..]).unwrap(),
                row.report.clone(),
            )
        };
        stored.rollouts.push(StoredRollout {
            spec,
            state,
            nodes: nodes.iter().map(node_of).collect(),
            steps: steps
                .iter()
                .map(|row| (row.id.step, row.attempt.clone()))
                .collect(),
        });
    }
}
