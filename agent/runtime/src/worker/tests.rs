use std::sync::{
    Mutex,
    atomic::{AtomicUsize, Ordering},
};

use drover_ops::operations::{Call, Lookup};
use drover_proto::v1::{Ask, Body, Kind, Offer, Outcome, StartPermit};
use futures_util::future::BoxFuture;
use tokio::{sync::oneshot, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::{
    executor::{Attempt, Context},
    inbox::{LinkEvent, Peer},
    journal::{Accepted, Mode, Opened},
    lan_audit::LanClient,
    ledger::NodePolicy,
};

const ME: Opened = Opened {
    process: 1,
    place: 1,
};
const SECRET: &str = "hunter2";

/// Each attempt takes `duration`, and enters one phase.
struct SlowExecutor {
    duration: Duration,
    starts: AtomicUsize,
}

impl Executor for SlowExecutor {
    const KIND: Kind = Kind::Server;
    const LOOKUP: Lookup = drover_ops::operations::lookup_on_server;
    type Options = Duration;

    async fn open(_: Duration, _: Context) -> anyhow::Result<Self> {
        unreachable!("the tests make it themselves")
    }

    fn capacity(&self) -> u32 {
        1
    }

    fn operations(&self) -> Vec<&'static str> {
        vec!["run"]
    }

    fn start(&self, attempt: Attempt, _: Call) -> BoxFuture<'static, Report> {
        self.starts.fetch_add(1, Ordering::Relaxed);
        let duration = self.duration;
        Box::pin(async move {
            tracing::debug!("the executor is at work");
            attempt.enter_phase(format!("working on {SECRET}"));
            let outcome = match attempt.cancel.run_until_cancelled(sleep(duration)).await {
                Some(()) => Outcome::Succeeded,
                None => Outcome::Cancelled,
            };
            Report {
                value: SECRET.to_owned(),
                ..Report::of(outcome)
            }
        })
    }
}

/// A worker, with the test in the relay's place.
struct Rig {
    executor: Arc<SlowExecutor>,
    worker: WorkerHandle,
    outputs: mpsc::UnboundedReceiver<Output>,
    log: Log,
    _task: AbortOnDropHandle<()>,
    _logging: tracing::subscriber::DefaultGuard,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Rig {
    async fn start(duration: Duration, journal: Vec<Record>) -> Self {
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_writer(move || writer.clone())
            .finish();
        let logging = tracing::subscriber::set_default(subscriber);
        let policy = NodePolicy {
            lookup: drover_ops::operations::lookup_on_server,
            kind: Kind::Server,
            read_only: false,
            capacity: 1,
        };
        let executor = Arc::new(SlowExecutor {
            duration,
            starts: AtomicUsize::new(0),
        });
        let ledger = Ledger::open(ME, policy, journal);
        let audit = LanAuditQueue::default();
        let (worker, handle) = Worker::new(ledger, None, audit, executor.clone(), "web".into());
        let (link, outputs) = mpsc::unbounded_channel();
        let rig = Self {
            executor,
            worker: handle,
            outputs,
            log,
            _task: AbortOnDropHandle::new(tokio::spawn(worker.run())),
            _logging: logging,
        };
        // Whatever is recovered has ended by the time that the link opens.
        sleep(Duration::from_secs(1)).await;
        rig.send(LinkEvent::Opening(link, oneshot::channel().0))
            .await;
        rig
    }

    async fn send(&self, event: LinkEvent) {
        self.send_as(Peer::Relay, event).await;
    }

    async fn send_as(&self, peer: Peer, event: LinkEvent) {
        let input = Input::FromLink(peer, Box::new(event));
        assert!(self.worker.inbox.send(input).await.is_ok());
    }

    /// The first word of the phase, or the outcome, that the next frame reports.
    async fn next(&mut self) -> String {
        let Some(Output::Frame(frame)) = self.outputs.recv().await else {
            panic!("the worker sent no frame");
        };
        match *frame {
            Frame::Progress(progress) => progress.phase.split(' ').next().unwrap().to_owned(),
            Frame::Finished(finished) => finished.report.unwrap().outcome().name().to_owned(),
            other => panic!("the worker sent {other:?}"),
        }
    }

    /// Checks that the log's lines about the job say these things, in this order.
    async fn assert_logged(&self, expected: &[&str]) {
        sleep(Duration::from_secs(1)).await;
        let log = String::from_utf8(self.log.0.lock().unwrap().clone()).unwrap();
        let mut lines = log
            .lines()
            .filter(|line| line.contains("job=\"j_1\" step=2"));
        for event in expected {
            assert!(lines.any(|line| line.contains(event)), "{event}:\n{log}");
        }
        assert!(!log.contains(SECRET), "{log}");
    }
}

fn id() -> AttemptId {
    AttemptId {
        job: "j_1".into(),
        step: 2,
    }
}

const PERMIT: StartPermit = StartPermit {
    process: ME.process,
    start_by_ms: u64::MAX,
};

fn offer() -> LinkEvent {
    let body = Body {
        operation: "run".into(),
        params: serde_json::json!({ "argv": ["echo", SECRET] }).to_string(),
    };
    LinkEvent::Offer(Offer {
        attempt: Some(id()),
        start_permit: Some(PERMIT),
        body: body.encode_to_vec().into(),
        ..Offer::default()
    })
}

fn ask(cancel: bool) -> LinkEvent {
    LinkEvent::Ask(Ask {
        attempt: Some(id()),
        start_permit: Some(PERMIT),
        cancel,
    })
}

#[tokio::test(start_paused = true)]
async fn quick_work_is_reported_only_when_it_ends() {
    let mut rig = Rig::start(FOLLOW_UP_DELAY / 2, Vec::new()).await;
    rig.send(offer()).await;
    assert_eq!(rig.next().await, "succeeded");
    sleep(10 * FOLLOW_UP_DELAY).await;
    assert!(rig.outputs.is_empty());
}

#[tokio::test(start_paused = true)]
async fn slow_work_reports_its_phase_starts_once_and_logs_every_step() {
    let mut rig = Rig::start(Duration::from_secs(60), Vec::new()).await;
    let offered = Instant::now();
    rig.send(offer()).await;
    assert_eq!(rig.next().await, "working");
    assert_eq!(offered.elapsed(), FOLLOW_UP_DELAY);
    rig.send(offer()).await;
    assert_eq!(rig.next().await, "working");
    assert_eq!(rig.next().await, "succeeded");
    assert_eq!(rig.executor.starts.load(Ordering::Relaxed), 1);
    rig.send(LinkEvent::Ack(id())).await;
    rig.assert_logged(&[
        "offered",
        "journalled",
        "started",
        "the executor is at work",
        "entered a phase",
        "finished",
        "result sent",
        "acknowledged",
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_logged_with_its_code() {
    let paused = vec![Record::Mode(Mode::Paused.into())];
    let mut rig = Rig::start(Duration::ZERO, paused).await;
    rig.send(offer()).await;
    assert_eq!(rig.next().await, "refused");
    rig.assert_logged(&["offered", "not started", "code=\"paused\""])
        .await;
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_the_result_is_held_until_it_is_asked_for() {
    let accepted = Record::Accepted(Accepted {
        attempt: id(),
        mutates: true,
    });
    let mut rig = Rig::start(Duration::ZERO, vec![accepted]).await;
    rig.send(ask(false)).await;
    assert_eq!(rig.next().await, "uncertain");
    rig.assert_logged(&["recovering", "result held", "asked about", "result sent"])
        .await;
}

#[tokio::test(start_paused = true)]
async fn only_its_sender_can_cancel_an_attempt() {
    let computer = Peer::Lan(Arc::new(LanClient {
        key: "sha256:00".into(),
        name: "laptop".into(),
        address: "192.0.2.1".into(),
    }));
    for (peer, outcome) in [(computer, "succeeded"), (Peer::Relay, "cancelled")] {
        let mut rig = Rig::start(Duration::from_secs(60), Vec::new()).await;
        rig.send(offer()).await;
        rig.send_as(peer, ask(true)).await;
        let mut reported = rig.next().await;
        while ["running", "working"].contains(&reported.as_str()) {
            reported = rig.next().await;
        }
        assert_eq!(reported, outcome);
    }
}
