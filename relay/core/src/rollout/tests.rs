use std::time::Duration;

use Outcome::{Failed, RolledBack, Skipped, Succeeded, Uncertain, Unchanged};
use drover_ops::change::Change;
use drover_proto::{
    limits::APPROVAL_LIFETIME,
    time::millis,
    v1::{
        Consent, NodeContext, Outcome, Pace, PreviewSummary, decision::Verdict, relay_frame::Frame,
        rollout::Stage,
    },
};
use prost::Message;
use serde_json::json;

use super::{
    step_kind::{StepKind, locate},
    *,
};
use crate::dispatch::{AttemptState, LOST_AFTER, Presence, StepId};

const DEVICE: &str = "eye";

/// Rollouts and a dispatcher over a store that is a map, with the nodes `0`, `1`, … linked.
#[derive(Default)]
struct Bench {
    rollouts: Rollouts,
    dispatcher: Dispatcher,
    now_ms: u64,
    wait_online_ms: u64,
    nodes: Vec<NodeId>,
    orders: BTreeMap<JobId, StepSpec>,
    states: BTreeMap<JobId, v1::Rollout>,
    rows: BTreeMap<(StepId, u32), AttemptRow>,
    /// Offers that have not been answered.
    offered: Vec<(NodeId, StepId)>,
}

impl Bench {
    fn new(nodes: usize) -> Self {
        let mut bench = Self {
            nodes: (0..nodes).map(|node| node.to_string().into()).collect(),
            ..Self::default()
        };
        bench.link_all();
        bench
    }

    fn link_all(&mut self) {
        for node in self.nodes.iter().chain([&NodeId::from(DEVICE)]) {
            self.dispatcher.linked(
                node,
                Presence {
                    process: 1,
                    capacity: 64,
                    clock_ms: 0,
                },
                Vec::new(),
            );
        }
    }

    fn start(&mut self, job: &str, pace: Pace, approve: bool, rollback: bool, verify: bool) {
        let steps = vec![json!({"step": "reboot"}).as_object().unwrap().clone()];
        let body = Change {
            steps,
            rollback,
            ..Change::default()
        }
        .to_call()
        .unwrap()
        .encode()
        .unwrap()
        .into();
        let spec = StepSpec {
            body,
            created_ms: self.now_ms,
            wait_online_ms: self.wait_online_ms,
            ..StepSpec::new(StepId::whole_job(&job.into()))
        };
        let state = v1::Rollout {
            consent: Some(Consent {
                approve,
                ..Consent::default()
            }),
            pace: Some(pace),
            devices: verify
                .then(|| (DEVICE.to_owned(), DEVICE.to_owned()))
                .into_iter()
                .collect(),
            ..v1::Rollout::default()
        };
        let target = |node: &NodeId| Target {
            node: node.clone(),
            name: node.to_string(),
            particulars: Ok((NodeContext::default(), "http://a/".into())),
        };
        self.orders.insert(job.into(), spec.clone());
        self.rollouts.start(
            spec,
            state,
            self.nodes.iter().map(target).collect(),
            &mut self.dispatcher,
        );
        self.commit();
    }

    fn commit(&mut self) {
        for effect in self.rollouts.take_effects(&mut self.dispatcher) {
            match effect {
                DispatchEffect::Save(saved) => {
                    self.rows
                        .insert((saved.id.clone(), saved.attempt.position), *saved);
                }
                DispatchEffect::SaveRollout { job, rollout } => {
                    self.states.insert(job, *rollout);
                }
                DispatchEffect::Send {
                    node,
                    frame:
                        Frame::Offer(v1::Offer {
                            attempt: Some(id), ..
                        }),
                } if !self.offered.contains(&(node.clone(), StepId::from(&id))) => {
                    self.offered.push((node, StepId::from(&id)));
                }
                _ => {}
            }
        }
    }

    fn restart(&mut self) {
        let stored = self.orders.iter().map(|(job, spec)| {
            let rows = self.rows.values().filter(|row| row.id.job == *job);
            let (nodes, steps): (Vec<&AttemptRow>, Vec<&AttemptRow>) =
                rows.partition(|row| row.id.step == 0);
            let node = |row: &AttemptRow| {
                StoredNode::new(
                    row.attempt.clone(),
                    Progress::decode(&row.progress[..]).unwrap(),
                    row.report.clone(),
                )
            };
            let steps = steps
                .into_iter()
                .map(|row| (row.id.step, row.attempt.clone()))
                .collect();
            StoredRollout {
                spec: spec.clone(),
                state: self.states[job].clone(),
                nodes: nodes.into_iter().map(node).collect(),
                steps,
            }
        });
        let (rollouts, open) = Rollouts::restore(self.now_ms, stored.collect());
        let expected = self.nodes.iter().cloned().chain([DEVICE.into()]);
        self.rollouts = rollouts;
        self.dispatcher = Dispatcher::restore(self.now_ms, expected, open);
        self.link_all();
        self.commit();
    }

    fn wait(&mut self, duration: Duration) {
        self.now_ms += millis(duration);
        self.dispatcher.set_time(self.now_ms);
        self.rollouts.set_time(self.now_ms);
        self.dispatcher.tick();
        self.rollouts.tick(&mut self.dispatcher);
        self.commit();
    }

    fn answer_one(&mut self, at: usize, outcome: Outcome) {
        let (node, id) = self.offered.remove(at);
        self.dispatcher.finished(
            &node,
            id,
            Report {
                preview_summary: Some(PreviewSummary::default()),
                ..Report::of(outcome)
            },
        );
        self.commit();
    }

    /// Answers all that is open, and says what that was, such as `Apply 1, Apply 2`.
    fn answer(&mut self, outcome: Outcome) -> String {
        let open: Vec<String> = self
            .offered
            .iter()
            .map(|(_, id)| locate(id.step))
            .map(|(position, kind)| format!("{kind:?} {position}"))
            .collect();
        open.iter().for_each(|_| self.answer_one(0, outcome));
        open.join(", ")
    }

    fn decide(&mut self, job: &str, verdict: Verdict) -> Result<bool, Problem> {
        let decision = Decision {
            job: job.into(),
            verdict: verdict.into(),
            allow_protected: false,
            ..Decision::default()
        };
        let decided = self
            .rollouts
            .decide("owner", &decision, &mut self.dispatcher);
        self.commit();
        decided
    }

    fn outcomes(&self, job: &str) -> Vec<Outcome> {
        self.rows
            .values()
            .filter(|row| row.id.job.as_str() == job && row.id.step == 0)
            .map(|row| row.report.outcome())
            .collect()
    }
}

#[test]
fn the_canary_is_a_node_that_changes_and_a_rollback_goes_backwards() {
    let mut bench = Bench::new(10);
    bench.start("a", Pace::CAREFUL, true, true, false);
    bench.answer_one(0, Unchanged);
    bench.answer(Succeeded);
    assert_eq!(
        [(); 2].map(|()| bench.answer(Succeeded)),
        ["Apply 1", "Apply 2, Apply 3"]
    );
    bench.answer_one(0, Failed);
    assert_eq!(bench.answer(Succeeded), "Apply 5");
    assert_eq!(
        [(); 4].map(|()| bench.answer(RolledBack)),
        ["Undo 5", "Undo 3, Undo 2", "Undo 1", ""]
    );
    let expected = [
        Unchanged, RolledBack, RolledBack, RolledBack, Failed, RolledBack, Skipped, Skipped,
        Skipped, Skipped,
    ];
    assert_eq!(
        (bench.outcomes("a"), bench.states["a"].stage()),
        (expected.to_vec(), Stage::Done)
    );
}

#[test]
fn an_approval_lapses_unless_the_rollout_has_started() {
    let mut bench = Bench::new(2);
    for job in ["late", "started"] {
        bench.start(job, Pace::CAREFUL, false, false, false);
        bench.answer(Succeeded);
    }
    bench.wait(APPROVAL_LIFETIME - Duration::from_secs(1));
    bench.restart();
    assert!(bench.decide("started", Verdict::Approve).unwrap());
    bench.wait(Duration::from_secs(1));
    assert_eq!(bench.states["late"].halted.as_ref().unwrap().code, "lapsed");
    assert_ne!(bench.decide("late", Verdict::Approve), Ok(true));
    assert_eq!(
        [(); 3].map(|()| bench.answer(Succeeded)),
        ["Apply 0", "Apply 1", ""]
    );
    assert_eq!(
        [bench.outcomes("late"), bench.outcomes("started")],
        [[Skipped; 2], [Succeeded; 2]]
    );
}

#[test]
fn a_node_that_drops_out_halts_the_rollout_and_its_late_result_is_kept() {
    let mut bench = Bench::new(2);
    bench.start("a", Pace::CAREFUL, true, false, true);
    bench.answer(Succeeded);
    bench
        .dispatcher
        .unlinked(&"0".into(), crate::dispatch::RELINK_GRACE);
    bench.wait(LOST_AFTER);
    assert_eq!(bench.outcomes("a"), [Uncertain, Skipped]);
    bench.restart();
    bench.answer(Succeeded);
    let row = &bench.rows[&(StepId::whole_job(&"a".into()), 0)];
    assert!(
        row.late
            && row.report.outcome() == Succeeded
            && row.report.error.as_ref().unwrap().code == "unverified"
    );
}

/// Several changes contend for the same nodes, which answer in any order, while the relay restarts.
#[test]
fn whatever_happens_changes_keep_apart_and_every_node_gets_a_true_outcome() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let jobs = ["a", "b", "c"];
        let mut bench = Bench::new(rng.usize(1..8));
        for job in jobs {
            let pace = Pace {
                canary: rng.u32(..2),
                batch_nodes: rng.u32(..4),
                concurrency: rng.u32(..3),
                max_failures: Some(rng.u32(..2)),
                batch_percent: 0,
            };
            bench.start(job, pace, true, rng.bool(), rng.bool());
        }
        // Where each change is really in place, and how often each was sent.
        let mut in_place = Vec::new();
        let mut applies = Vec::new();
        while jobs
            .iter()
            .any(|job| bench.states[*job].stage() != Stage::Done)
        {
            let mut changing: Vec<u32> = bench
                .offered
                .iter()
                .map(|(_, id)| locate(id.step))
                .filter(|(_, kind)| *kind != StepKind::Preview)
                .map(|(node, _)| node)
                .collect();
            changing.sort();
            assert!(
                changing.windows(2).all(|pair| pair[0] != pair[1]),
                "seed {seed}: two changes on one node"
            );
            let job = rng.choice(jobs).unwrap();
            match rng.u32(..40) {
                0..3 => bench.restart(),
                3 => drop(bench.decide(job, Verdict::Pause)),
                4..8 => drop(bench.decide(job, Verdict::Resume)),
                8 if seed % 4 == 0 => {
                    bench.rollouts.abort(&job.into(), &mut bench.dispatcher);
                    bench.commit();
                }
                _ if bench.offered.is_empty() => bench.wait(Duration::from_millis(250)),
                _ => {
                    let at = rng.usize(..bench.offered.len());
                    let job = bench.offered[at].1.job.clone();
                    let (node, kind) = locate(bench.offered[at].1.step);
                    let outcome = if rng.u32(..8) == 0 && kind != StepKind::Undo {
                        Failed
                    } else {
                        Succeeded
                    };
                    applies.extend((kind == StepKind::Apply).then(|| (job.clone(), node)));
                    in_place.extend(
                        (kind == StepKind::Apply && outcome == Succeeded)
                            .then(|| (job.clone(), node)),
                    );
                    in_place
                        .retain(|change| kind != StepKind::Undo || *change != (job.clone(), node));
                    bench.answer_one(
                        at,
                        if kind == StepKind::Undo {
                            RolledBack
                        } else {
                            outcome
                        },
                    );
                }
            }
            assert!(bench.now_ms < 600_000, "seed {seed}: stuck");
        }
        for row in bench.rows.values().filter(|row| row.id.step == 0) {
            let change = (row.id.job.clone(), row.attempt.position);
            assert!(
                matches!(row.attempt.state, AttemptState::Closed(outcome) if outcome.is_settled()),
                "seed {seed}"
            );
            assert_eq!(
                row.report.outcome() == Succeeded,
                in_place.contains(&change),
                "seed {seed}"
            );
            assert!(
                applies.iter().filter(|sent| **sent == change).count()
                    <= usize::from(row.report.outcome() != Skipped),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn an_approval_of_one_round_is_none_of_the_next_and_a_rollback_takes_the_last_round_first() {
    let mut bench = Bench {
        wait_online_ms: 600_000,
        ..Bench::new(3)
    };
    for node in ["0", "2"] {
        bench.dispatcher.unlinked(&node.into(), Duration::ZERO);
    }
    bench.start("a", Pace::CAREFUL, false, true, false);
    assert_eq!(bench.answer(Succeeded), "Preview 1");
    bench.link_all();
    bench.commit();
    assert_eq!(bench.answer(Succeeded), "Preview 0, Preview 2");
    assert!(bench.decide("a", Verdict::Approve).unwrap());
    assert_eq!([(); 2].map(|()| bench.answer(Succeeded)), ["Apply 1", ""]);

    bench.restart();
    assert_eq!(
        bench.decide("a", Verdict::Approve).unwrap_err().code,
        "other_round"
    );
    let second = Decision {
        job: "a".into(),
        verdict: Verdict::Approve.into(),
        round: 1,
        ..Decision::default()
    };
    assert!(
        bench
            .rollouts
            .decide("owner", &second, &mut bench.dispatcher)
            .unwrap()
    );
    bench.commit();
    assert_eq!(
        [bench.answer(Succeeded), bench.answer(Failed)],
        ["Apply 0", "Apply 2"]
    );
    assert_eq!(
        [(); 2].map(|()| bench.answer(RolledBack)),
        ["Undo 0", "Undo 1"]
    );
}
