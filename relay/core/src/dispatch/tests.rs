use drover_proto::v1::Pace;

use super::*;

/// A dispatcher with the nodes `a`, `b`, … linked, and what it has stored and sent.
#[derive(Default)]
struct Bench {
    dispatcher: Dispatcher,
    saved: BTreeMap<(JobId, NodeId), Box<AttemptRow>>,
    sent: Vec<(NodeId, Frame)>,
}

fn attempt(job: &str) -> StepId {
    StepId::whole_job(&job.into())
}

impl Bench {
    fn with(nodes: &str) -> Self {
        let mut bench = Self::default();
        for node in nodes.split(' ') {
            bench.link(node, 1);
        }
        bench
    }

    fn link(&mut self, node: &str, process: u64) {
        self.link_with_clock(node, process, 7000 + self.dispatcher.now_ms);
    }

    fn link_with_clock(&mut self, node: &str, process: u64, clock_ms: u64) {
        self.dispatcher.linked(
            &node.into(),
            Presence {
                process,
                capacity: 1,
                clock_ms,
            },
            Vec::new(),
        );
    }

    fn submit(&mut self, id: &str, nodes: &str, pace: Pace, wait_online_ms: u64) {
        let nodes: Vec<_> = nodes
            .split(' ')
            .map(|node| (node.into(), node.to_owned()))
            .collect();
        let created_ms = self.dispatcher.now_ms;
        let spec = StepSpec {
            pace,
            nodes: nodes.len() as u32,
            created_ms,
            wait_online_ms,
            ..StepSpec::new(attempt(id))
        };
        self.dispatcher.submit(spec, nodes);
    }

    fn finish(&mut self, job: &str, nodes: &str, outcome: Outcome) {
        for node in nodes.split(' ') {
            self.dispatcher
                .finished(&node.into(), attempt(job), Report::of(outcome));
        }
    }

    fn wait(&mut self, duration: Duration) {
        self.dispatcher
            .set_time(self.dispatcher.now_ms + millis(duration));
        self.dispatcher.tick();
    }

    fn outcomes(&mut self, job: &str) -> String {
        for effect in self.dispatcher.take_effects() {
            match effect {
                DispatchEffect::Save(saved) => {
                    let key = (saved.id.job.clone(), saved.attempt.node.clone());
                    self.saved.insert(key, saved);
                }
                DispatchEffect::Send { node, frame } => self.sent.push((node, frame)),
                _ => {}
            }
        }
        let saved = self
            .saved
            .values()
            .filter(|saved| saved.id.job.as_str() == job);
        saved
            .map(|saved| saved.report.outcome().name())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

#[test]
fn a_canary_goes_alone_and_each_batch_waits_for_the_one_before() {
    let mut bench = Bench::with("a b c d e");
    bench.submit(
        "j",
        "a b c d e",
        Pace {
            canary: 1,
            batch_percent: 40,
            ..Pace::default()
        },
        0,
    );
    assert_eq!(
        bench.outcomes("j"),
        "running waiting waiting waiting waiting"
    );
    bench.finish("j", "a b", Outcome::Succeeded);
    assert_eq!(
        bench.outcomes("j"),
        "succeeded succeeded running waiting waiting"
    );
    bench.finish("j", "c", Outcome::Failed);
    assert_eq!(
        bench.outcomes("j"),
        "succeeded succeeded failed running running"
    );
}

#[test]
fn concurrency_starts_one_as_each_ends() {
    let mut bench = Bench::with("a b c d");
    bench.submit(
        "j",
        "a b c d",
        Pace {
            concurrency: 2,
            ..Pace::default()
        },
        0,
    );
    bench.finish("j", "b", Outcome::Succeeded);
    assert_eq!(bench.outcomes("j"), "running succeeded running waiting");
}

#[test]
fn an_offline_node_and_one_that_drops_out_both_count_as_failures() {
    let mut bench = Bench::with("b c");
    bench.submit(
        "j",
        "a b c",
        Pace {
            batch_nodes: 1,
            max_failures: Some(1),
            ..Pace::default()
        },
        0,
    );
    bench.dispatcher.unlinked(&"b".into(), RELINK_GRACE);
    bench.wait(LOST_AFTER / 2);
    assert_eq!(bench.outcomes("j"), "undelivered running waiting");
    bench.wait(LOST_AFTER / 2);
    assert_eq!(bench.outcomes("j"), "undelivered uncertain skipped");
}

#[test]
fn a_late_result_replaces_uncertain_on_record() {
    let mut bench = Bench::with("a");
    bench.submit("j", "a", Pace::default(), 0);
    bench
        .dispatcher
        .progress(&"a".into(), &attempt("j"), "running".into());
    bench.dispatcher.unlinked(&"a".into(), RELINK_GRACE);
    bench.wait(LOST_AFTER);
    assert_eq!(bench.outcomes("j"), "uncertain");
    assert_eq!(bench.saved.values().next().unwrap().report.phase, "running");
    bench.link("a", 1);
    bench.finish("j", "a", Outcome::Succeeded);
    assert_eq!(bench.outcomes("j"), "succeeded");
    assert!(bench.saved.values().all(|saved| saved.late));
    assert!(matches!(
        bench.sent[..],
        [(_, Frame::Offer(_)), (_, Frame::Ask(_)), (_, Frame::Ack(_))]
    ));
}

#[test]
fn the_same_process_is_offered_the_same_deadline_and_another_is_only_asked() {
    let mut bench = Bench::with("a");
    bench.wait(Duration::from_secs(2));
    bench.submit("j", "a", Pace::default(), 0);
    bench.wait(Duration::from_secs(20));
    bench.link("a", 1);
    bench.link("a", 2);
    bench.outcomes("j");
    let [
        (_, Frame::Offer(first)),
        (_, Frame::Offer(again)),
        (_, Frame::Ask(ask)),
    ] = &bench.sent[..]
    else {
        panic!()
    };
    assert_eq!(
        first.start_permit,
        Some(StartPermit {
            process: 1,
            start_by_ms: 9000 + millis(START_WINDOW)
        })
    );
    assert_eq!(
        [again.start_permit, ask.start_permit],
        [first.start_permit; 2]
    );
}

#[test]
fn a_node_can_settle_only_what_it_was_sent() {
    let mut bench = Bench::with("a b c");
    bench.submit(
        "j",
        "a b",
        Pace {
            concurrency: 1,
            ..Pace::default()
        },
        0,
    );
    bench.finish("j", "b c", Outcome::Succeeded);
    assert_eq!(bench.outcomes("j"), "running waiting");
}

#[test]
fn work_for_an_absent_node_never_starts_after_its_deadline() {
    let mut bench = Bench::default();
    bench.submit("soon", "a", Pace::default(), 1000);
    bench.submit("patient", "a", Pace::default(), 3_600_000);
    bench.dispatcher.set_time(1000);
    bench.link("a", 1);
    assert_eq!(
        [bench.outcomes("soon"), bench.outcomes("patient")],
        ["undelivered", "running"]
    );
}

#[test]
fn a_busy_node_s_queue_is_bounded_in_length_and_time() {
    let mut bench = Bench::with("a");
    for job in 0..MAX_QUEUED + 2 {
        bench.submit(&job.to_string(), "a", Pace::default(), 0);
    }
    assert_eq!(bench.outcomes(&(MAX_QUEUED + 1).to_string()), "undelivered");
    bench.finish("0", "a", Outcome::Succeeded);
    assert_eq!(
        [bench.outcomes("1"), bench.outcomes("2")],
        ["running", "waiting"]
    );
    bench.wait(QUEUE_WAIT);
    assert_eq!(
        [bench.outcomes("1"), bench.outcomes("2")],
        ["running", "undelivered"]
    );
}

#[test]
fn a_node_that_resumes_from_a_snapshot_of_its_memory_is_not_offered_the_attempt_again() {
    let mut bench = Bench::with("a");
    bench.submit("j", "a", Pace::default(), 0);
    bench.wait(Duration::from_secs(20));
    bench.link_with_clock("a", 1, 8000);
    bench.outcomes("j");
    let [(_, Frame::Offer(_)), (_, Frame::Ask(ask))] = &bench.sent[..] else {
        panic!("it was not asked")
    };
    assert_eq!(ask.start_permit, Some(IN_DOUBT));
}

#[test]
fn an_agent_that_cannot_vouch_for_its_journal_is_given_no_earlier_process_to_deny() {
    let mut bench = Bench::with("stays restarts");
    bench.submit("j", "stays restarts", Pace::default(), 0);
    bench.outcomes("j");
    bench.sent.clear();
    for (node, process) in [("stays", 1), ("restarts", 2)] {
        bench
            .dispatcher
            .doubt_earlier_processes(&node.into(), process);
        bench.link(node, process);
    }
    assert_eq!(bench.outcomes("j"), "running running");
    let [(_, Frame::Offer(_)), (_, Frame::Ask(ask))] = &bench.sent[..] else {
        panic!("it was not asked")
    };
    assert_eq!(ask.start_permit, Some(IN_DOUBT));
    bench.finish("j", "restarts", Outcome::Succeeded);
    assert_eq!(bench.outcomes("j"), "succeeded running");
}
