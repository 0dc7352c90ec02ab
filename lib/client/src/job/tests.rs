//! Retries and resumed watches, against a scripted relay on a paused clock.

use std::{cell::RefCell, collections::VecDeque, time::Duration};

use drover_proto::{
    ErrorCode,
    v1::{
        CancelRequest, Decision, Empty, Job, JobEvent, NodeResult, Problem, Results, SubmitRequest,
        WatchRequest, job_event::Event,
    },
};
use tokio::time::{Instant, timeout};
use tonic::Status;

use super::*;

const ID: &str = "j_1";
const POLICY: RetryPolicy = RetryPolicy {
    transient: &[ErrorCode::Unreachable],
    submit_timeout: Duration::from_secs(30),
    reconnect_timeout: Duration::from_secs(600),
    min_delay: Duration::from_millis(300),
    max_delay: Duration::from_secs(3),
};

enum Reply {
    /// The call succeeds, and its stream closes after these events.
    Stream(Vec<Event>),
    Error(ErrorCode),
    Silence,
}

#[derive(Debug, PartialEq)]
enum Call {
    Submit { again: bool },
    Watch { after: u64, snapshot: bool },
    Cancel,
    Decide,
}

/// Gives its replies in order, and is unreachable once they are used up.
struct ScriptedRelay {
    replies: RefCell<VecDeque<Reply>>,
    calls: RefCell<Vec<Call>>,
    call_times: RefCell<Vec<Instant>>,
}

type Events = tokio_stream::Iter<std::vec::IntoIter<Result<JobEvent, Status>>>;

impl ScriptedRelay {
    fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self {
            replies: RefCell::new(replies.into_iter().collect()),
            calls: RefCell::default(),
            call_times: RefCell::default(),
        }
    }

    async fn answer(&self, id: &str, call: Call) -> Result<Events, Problem> {
        assert_eq!(id, ID);
        self.calls.borrow_mut().push(call);
        self.call_times.borrow_mut().push(Instant::now());
        let reply = self.replies.borrow_mut().pop_front();
        match reply.unwrap_or(Reply::Error(ErrorCode::Unreachable)) {
            Reply::Stream(events) => {
                let messages = events
                    .into_iter()
                    .map(|event| Ok(JobEvent { event: Some(event) }));
                Ok(tokio_stream::iter(messages.collect::<Vec<_>>()))
            }
            Reply::Error(code) => Err(Problem::new(code, "scripted")),
            Reply::Silence => std::future::pending().await,
        }
    }

    fn follower(&self) -> Follower<&Self> {
        let request = SubmitRequest {
            job: ID.to_owned(),
            ..SubmitRequest::default()
        };
        Follower::submit(self, request, POLICY)
    }

    async fn decision(&self) -> Result<(), Problem> {
        let decision = Decision {
            job: ID.to_owned(),
            ..Decision::default()
        };
        decide(self, decision, &POLICY).await
    }
}

impl JobApi for &ScriptedRelay {
    type Events = Events;

    async fn submit(&self, request: SubmitRequest) -> Result<Events, Problem> {
        let again = request.again;
        self.answer(&request.job, Call::Submit { again }).await
    }

    async fn watch(&self, request: WatchRequest) -> Result<Events, Problem> {
        let WatchRequest {
            job,
            after,
            snapshot,
        } = request;
        self.answer(&job, Call::Watch { after, snapshot }).await
    }

    async fn cancel(&self, request: CancelRequest) -> Result<(), Problem> {
        self.answer(&request.job, Call::Cancel).await.map(|_| ())
    }

    async fn decide(&self, decision: Decision) -> Result<(), Problem> {
        self.answer(&decision.job, Call::Decide).await.map(|_| ())
    }
}

fn job() -> Event {
    Event::Job(Job::default())
}

fn results(sequences: &[u64]) -> Event {
    let results = sequences.iter().map(|&sequence| NodeResult {
        sequence,
        ..NodeResult::default()
    });
    Event::Results(Results {
        results: results.collect(),
    })
}

fn end() -> Event {
    Event::End(Empty {})
}

fn watch_after(after: u64) -> Call {
    Call::Watch {
        after,
        snapshot: false,
    }
}

/// Follows the job to its end, and writes each update as a word or as its sequence numbers.
async fn follow(mut follower: Follower<&ScriptedRelay>) -> Result<String, FollowError> {
    let mut words = Vec::new();
    loop {
        match follower.next().await? {
            Update::Job(_) => words.push("job".to_owned()),
            Update::Rollout(_) => words.push("rollout".to_owned()),
            Update::Disconnected(_) => words.push("lost".to_owned()),
            Update::Reconnected => words.push("back".to_owned()),
            Update::Results(results) => {
                words.extend(results.iter().map(|result| result.sequence.to_string()))
            }
            Update::End => return Ok(words.join(" ")),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_submission_is_repeated_under_its_id_until_the_job_is_confirmed() {
    let relay = ScriptedRelay::new([
        Reply::Error(ErrorCode::Unreachable),
        Reply::Error(ErrorCode::Unreachable),
        Reply::Stream(vec![]),
        Reply::Stream(vec![job(), results(&[1]), end()]),
    ]);
    assert_eq!(
        follow(relay.follower()).await.unwrap(),
        "lost back lost back job 1"
    );
    assert_eq!(
        relay.calls.take(),
        [false, true, true, true].map(|again| Call::Submit { again })
    );
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_job_is_watched_from_its_highest_result_and_never_submitted_again() {
    let relay = ScriptedRelay::new([
        Reply::Stream(vec![job(), results(&[7, 3])]),
        Reply::Stream(vec![job(), results(&[9]), end()]),
    ]);
    assert_eq!(
        follow(relay.follower()).await.unwrap(),
        "job 7 3 lost back job 9"
    );
    assert_eq!(
        relay.calls.take(),
        [Call::Submit { again: false }, watch_after(7)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_follower_carries_on_from_an_earlier_one() {
    let relay = ScriptedRelay::new([Reply::Stream(vec![end()])]);
    follow(relay.follower().resume_after(4)).await.unwrap();
    assert_eq!(relay.calls.take(), [watch_after(4)]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_leaves_the_stream_of_its_submission() {
    let relay = ScriptedRelay::new([
        Reply::Stream(vec![job(), results(&[1])]),
        Reply::Stream(vec![job(), results(&[1, 2]), end()]),
    ]);
    assert_eq!(
        follow(relay.follower().snapshot_only()).await.unwrap(),
        "job job 1 2"
    );
    assert_eq!(
        relay.calls.take()[1],
        Call::Watch {
            after: 0,
            snapshot: true
        }
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_not_tried_again() {
    let relay = ScriptedRelay::new([Reply::Error(ErrorCode::NotAllowed)]);
    let refusal = Problem::new(ErrorCode::NotAllowed, "scripted");
    assert_eq!(
        follow(relay.follower()).await,
        Err(FollowError::Refused(refusal))
    );
    assert_eq!(relay.calls.take().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_job_is_waited_for_longer_than_an_unconfirmed_one() {
    let cases = [
        (vec![], POLICY.submit_timeout, false),
        (vec![job()], POLICY.reconnect_timeout, true),
    ];
    for (events, timeout, is_confirmed) in cases {
        let relay = ScriptedRelay::new([Reply::Stream(events)]);
        let began = Instant::now();
        let last = Problem::new(ErrorCode::Unreachable, "scripted");
        assert_eq!(
            follow(relay.follower()).await,
            Err(FollowError::TimedOut {
                last,
                timeout,
                is_confirmed
            })
        );
        assert!((timeout..=timeout + POLICY.max_delay).contains(&began.elapsed()));

        let times = relay.call_times.take();
        let delays: Vec<Duration> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(delays.is_sorted(), "{delays:?}");
        assert_eq!(delays[0], POLICY.min_delay);
        assert!((2 * POLICY.min_delay..=POLICY.max_delay).contains(delays.last().unwrap()));
    }
}

#[tokio::test(start_paused = true)]
async fn each_outage_has_the_whole_timeout() {
    let relay = ScriptedRelay::new([]);
    // One outage takes about 20 s, so the three together outlast the 30 s that each may take.
    for last in [vec![], vec![], vec![end()]] {
        let mut replies = relay.replies.borrow_mut();
        replies.extend((0..30).map(|_| Reply::Error(ErrorCode::Unreachable)));
        replies.push_back(Reply::Stream(last));
    }
    let began = Instant::now();
    assert_eq!(
        follow(relay.follower()).await.unwrap(),
        "lost back lost back lost back"
    );
    assert!(began.elapsed() > POLICY.submit_timeout);
}

#[tokio::test(start_paused = true)]
async fn a_submission_that_was_dropped_halfway_counts_as_sent() {
    let relay = ScriptedRelay::new([Reply::Silence, Reply::Stream(vec![job(), end()])]);
    let mut follower = relay.follower();
    assert!(
        timeout(Duration::from_secs(1), follower.next())
            .await
            .is_err()
    );
    follow(follower).await.unwrap();
    assert_eq!(
        relay.calls.take(),
        [false, true].map(|again| Call::Submit { again })
    );
}

#[tokio::test(start_paused = true)]
async fn an_accepted_submission_is_only_watched_afterwards() {
    let relay = ScriptedRelay::new([
        Reply::Error(ErrorCode::Unreachable),
        Reply::Stream(vec![]),
        Reply::Stream(vec![job(), end()]),
    ]);
    let mut follower = relay.follower();
    follower.accepted().await.unwrap();
    assert_eq!(follow(follower).await.unwrap(), "lost back job");
    assert_eq!(
        relay.calls.take()[1..],
        [Call::Submit { again: true }, watch_after(0)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_that_has_ended_confirms_only_a_decision_whose_reply_was_lost() {
    let relay = ScriptedRelay::new([Reply::Error(ErrorCode::Ended)]);
    assert_eq!(relay.decision().await.unwrap_err().code(), ErrorCode::Ended);

    let relay = ScriptedRelay::new([ErrorCode::Unreachable, ErrorCode::Ended].map(Reply::Error));
    assert_eq!(relay.decision().await, Ok(()));

    let relay =
        ScriptedRelay::new([ErrorCode::Unreachable, ErrorCode::NotAllowed].map(Reply::Error));
    assert_eq!(
        relay.decision().await.unwrap_err().code(),
        ErrorCode::NotAllowed
    );
}

#[tokio::test(start_paused = true)]
async fn a_decision_is_given_up_and_a_cancel_is_not() {
    let relay = ScriptedRelay::new([]);
    let began = Instant::now();
    assert!(
        relay
            .decision()
            .await
            .unwrap_err()
            .message
            .contains("may or may not")
    );
    assert!(began.elapsed() > POLICY.submit_timeout);

    let cancelling = cancel(&relay, ID, &POLICY);
    assert!(
        timeout(2 * POLICY.reconnect_timeout, cancelling)
            .await
            .is_err()
    );
}
