//! One app's socket, from its hello to its end.
//!
//! Each socket counts as a new process of its node. The dispatcher therefore never offers an
//! attempt a second time; it asks about it, which here is a `cancel`. The app answers that with the
//! result if it has one, and otherwise makes sure that the command never runs.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use axum::extract::ws::WebSocket;
use drover_core::{
    SignedInOwner,
    commands::RecordResult,
    dispatch::{RELINK_GRACE, StepId},
    fleet::Absence,
};
use drover_kelpie::gateway::{
    commands::{Command, Pin},
    results,
    wire::{Incoming, MAX_FRAME_BYTES, attempt_of, uuid_of},
};
use drover_links::{Arrival, Link, Outbox, OutgoingFrames};
use drover_ops::operations::{
    Call,
    browser::{KELPIE_APP, secrets::KnownSecrets},
};
use drover_proto::{
    ErrorCode, ids,
    limits::ADMISSION_TIMEOUT,
    names,
    text::inert_line,
    time::{iso, millis, unix_ms},
    v1::{
        AttemptId, Facts, Hello, Kind, Offer, Outcome, Problem, Report, Status, relay_frame::Frame,
    },
};
use drover_transport::Peer;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use tracing::Span;

use super::{
    Gateway, Unadmitted,
    socket::{Received, Socket},
    tickets::{Holder, ValidTicket},
};

const HEARTBEAT_MS: u64 = 10_000;
const SILENCE: Duration = Duration::from_secs(30);
/// UOA asks for a check at least every 30 s.
const RECHECK: Duration = Duration::from_secs(20);
/// An app refuses a deadline more than 15 minutes ahead of its own clock, so this allows for skew
/// both ways.
const DEADLINE: Duration = Duration::from_secs(420);
/// A command is cancelled after this, and its own `timeout`.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// An app answers a `cancel` at once.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

struct Session {
    gateway: Arc<Gateway>,
    socket: Socket,
    link: Link,
    generation: String,
    hello: Box<Incoming>,
    holder: Holder,
    ticket: String,
    expires: Instant,
    checked: Instant,
    heard: Instant,
    began: Instant,
    is_ready: bool,
    job: Option<Job>,
    /// Attempts whose last event is to be acknowledged once it is stored.
    unacknowledged: Vec<AttemptId>,
    secrets: KnownSecrets,
}

struct Job {
    id: AttemptId,
    call: Call,
    command: Command,
    /// The id of the listing that is to give its pin, while the command itself is unsent.
    pinning: Option<String>,
    /// It is set once the app has been told to stop the job.
    stopped_as: Option<Outcome>,
    due: Instant,
}

pub(super) async fn serve(
    gateway: Arc<Gateway>,
    socket: WebSocket,
    peer: Peer,
    unadmitted: Unadmitted,
) {
    let (outbox, mut frames) = Outbox::new();
    let admitted = timeout(
        ADMISSION_TIMEOUT,
        admit(gateway, Socket::new(socket), peer, &outbox),
    )
    .await;
    drop(unadmitted);
    let mut session = match admitted.unwrap_or_else(|_| Err(anyhow!("no hello came in time"))) {
        Ok(session) => session,
        Err(error) => {
            return tracing::info!(
                "turned away a Kelpie app at {}: {}",
                peer.address.ip(),
                inert_line(&format!("{error:#}"))
            );
        }
    };
    if let Some(Err(error)) = outbox
        .ended
        .run_until_cancelled(session.run(&mut frames))
        .await
    {
        tracing::info!(
            "a Kelpie app's link has ended: {}",
            inert_line(&format!("{error:#}"))
        );
    }
    if let Some(job) = session.job.take().filter(|job| job.pinning.is_some()) {
        let report =
            unsent("the app's link ended before this was sent to it; it is safe to run again");
        // If the core is out of use, the app is asked about the attempt when it links again.
        let _ = session.finish(job.id, report);
    }
    session.link.end(Absence::Broken, RELINK_GRACE);
}

fn unsent(why: &str) -> Report {
    Report::because(Outcome::Undelivered, ErrorCode::NeverStarted, why)
}

async fn admit(
    gateway: Arc<Gateway>,
    mut socket: Socket,
    peer: Peer,
    outbox: &Outbox,
) -> anyhow::Result<Session> {
    let Received::Frame(hello) = socket.next().await? else {
        bail!("it sent no hello")
    };
    ensure!(
        hello.kind == "hello" && hello.protocol == 1,
        "it does not start with a hello of protocol 1"
    );
    let installation =
        uuid::Uuid::try_parse(&hello.installation_id).context("its installationId is no UUID")?;
    let ticket = gateway.tickets.check(&hello.ticket).await?;
    let now = Instant::now();
    let (person_id, name) = ticket.owner();
    let as_node = hello_of_app(&hello, ticket.node_key(installation));
    let ValidTicket {
        holder,
        person,
        expires,
        ..
    } = ticket;
    // It rests on no sign-in here, and ends instead when its person is disabled or removed.
    let sign_in = person.map(|person| person.id);
    let arrival = Arrival {
        hello: as_node,
        peer,
        owner: Some(SignedInOwner {
            person_id,
            name,
            sign_in,
        }),
        outbox: outbox.clone(),
        relay_info: watch::Sender::default().subscribe(),
    };
    let link = gateway.links.admit(arrival).await?;
    Span::current().record("node", tracing::field::display(&link.id().node));
    Ok(Session {
        gateway,
        socket,
        link,
        generation: ids::uuid(),
        holder,
        ticket: hello.ticket.clone(),
        expires,
        checked: now,
        heard: now,
        began: now,
        is_ready: hello.lifecycle == "ready",
        hello,
        job: None,
        unacknowledged: Vec::new(),
        secrets: KnownSecrets::default(),
    })
}

/// What the app would say in its hello if it were one of Drover's agents.
fn hello_of_app(hello: &Incoming, node_key: Vec<u8>) -> Hello {
    let platform = names::coerce(&hello.platform).to_ascii_lowercase();
    let mut name = names::coerce(&hello.label);
    if names::check_name(&name).is_err() {
        name = "kelpie".to_owned();
    }
    let facts = Facts {
        labels: [(KELPIE_APP.0.to_owned(), KELPIE_APP.1.to_owned())].into(),
        os: platform.clone(),
        platform,
        capacity: 1,
        operations: drover_kelpie::gateway::commands::METHODS
            .map(String::from)
            .into(),
        ..Facts::default()
    };
    let status = Status {
        paused: hello.lifecycle != "ready",
        unix_ms: unix_ms(),
        ..Status::default()
    };
    Hello {
        public_key: node_key.into(),
        process: u64::from_ne_bytes(ids::random()),
        kind: Kind::Device.into(),
        name,
        name_is_default: true,
        facts: Some(facts),
        status: Some(status),
        ..Hello::default()
    }
}

impl Session {
    async fn run(&mut self, frames: &mut OutgoingFrames) -> anyhow::Result<()> {
        loop {
            let due = self.job.as_ref().map(|job| job.due);
            tokio::select! {
                biased;
                () = sleep_until(self.expires) => bail!("its ticket ran out"),
                () = sleep_until(self.checked + RECHECK) => self.check(self.ticket.clone()).await?,
                frame = frames.next() => self.handle_relay_frame(frame.context("the relay is stopping")??.frame).await?,
                heard = self.socket.next() => match heard? {
                    Received::Frame(frame) if frame.generation == self.generation => self.handle_app_frame(*frame).await?,
                    Received::Frame(_) => {}
                    Received::Pong(number) => self.link.probe_answered(number),
                },
                () = sleep_until(self.heard + SILENCE) => bail!("it went silent"),
                () = sleep_until(due.unwrap_or(self.expires)), if due.is_some() => self.stop(Outcome::TimedOut).await?,
            }
        }
    }

    async fn check(&mut self, ticket: String) -> anyhow::Result<()> {
        let ValidTicket {
            holder, expires, ..
        } = self.gateway.tickets.check(&ticket).await?;
        ensure!(holder == self.holder, "its new ticket is somebody else's");
        self.ticket = ticket;
        self.expires = expires;
        self.checked = Instant::now();
        Ok(())
    }

    async fn send(
        &mut self,
        kind: &str,
        job: &str,
        attempt: &str,
        seq: u8,
        mut frame: Value,
    ) -> anyhow::Result<()> {
        frame["type"] = kind.into();
        frame["generation"] = self.generation.as_str().into();
        frame["jobId"] = job.into();
        frame["attemptId"] = attempt.into();
        frame["seq"] = seq.into();
        self.socket.send(frame).await
    }

    /// An attempt's own command has its id as both ids. A listing on its behalf has another as the
    /// second.
    async fn send_command(
        &mut self,
        id: &AttemptId,
        attempt: &str,
        mut fields: Value,
    ) -> anyhow::Result<()> {
        fields["deadline"] = iso(unix_ms() + millis(DEADLINE)).into();
        self.send("command", &uuid_of(id), attempt, 1, fields).await
    }

    async fn send_about(&mut self, kind: &str, id: &AttemptId) -> anyhow::Result<()> {
        self.send(kind, &uuid_of(id), &uuid_of(id), 2, json!({}))
            .await
    }

    fn finish(&self, id: AttemptId, report: Report) -> Result<(), Problem> {
        self.gateway.links.state().apply(RecordResult {
            link: self.link.id(),
            step: StepId::from(&id),
            report,
        })
    }

    async fn handle_relay_frame(&mut self, frame: Option<Frame>) -> anyhow::Result<()> {
        match frame {
            Some(Frame::Welcome(welcome)) => {
                let device =
                    uuid::Uuid::from_slice(&ids::sha256(welcome.node_id.as_bytes())[..16])?;
                let device = uuid::Builder::from_random_bytes(device.into_bytes())
                    .into_uuid()
                    .to_string();
                tracing::info!("{} linked as a Kelpie app", welcome.name);
                let welcome = json!({
                    "type": "welcome", "protocol": 1, "deviceId": device, "generation": self.generation,
                    "heartbeatMs": HEARTBEAT_MS, "maxFrameBytes": MAX_FRAME_BYTES,
                });
                self.socket.send(welcome).await
            }
            Some(Frame::Offer(offer)) => self.begin(offer).await,
            Some(Frame::Ask(ask)) => match (ask.attempt.unwrap_or_default(), &self.job) {
                (id, Some(job)) if job.id == id && (!ask.cancel || job.stopped_as.is_some()) => {
                    Ok(())
                }
                (id, Some(job)) if job.id == id => self.stop(Outcome::Cancelled).await,
                (id, _) => self.send_about("cancel", &id).await,
            },
            Some(Frame::Ack(id)) => match self
                .unacknowledged
                .iter()
                .position(|unacknowledged| *unacknowledged == id)
            {
                Some(index) => {
                    self.unacknowledged.swap_remove(index);
                    self.send_about("ack", &id).await
                }
                None => Ok(()),
            },
            Some(Frame::Probe(number)) => self.socket.ping(number).await,
            _ => Ok(()),
        }
    }

    async fn begin(&mut self, offer: Offer) -> anyhow::Result<()> {
        let id = offer.attempt.clone().unwrap_or_default();
        let (call, command) = match self.translate(&offer) {
            Ok(translated) => translated,
            Err(problem) => {
                return Ok(self.finish(id, Report::with_problem(Outcome::Refused, problem))?);
            }
        };
        if let Err(error) = self.check(self.ticket.clone()).await {
            self.finish(
                id,
                unsent("the app's ticket could not be confirmed, so nothing was sent to it"),
            )?;
            return Err(error);
        }
        let (listing, fields) = match command.tab {
            Some(_) => (
                Some(ids::uuid()),
                Command::listing(&self.hello.capabilities).fields(None),
            ),
            None => (None, command.fields(None)),
        };
        let attempt = listing.clone().unwrap_or_else(|| uuid_of(&id));
        let asked = Duration::from_millis(
            call.params
                .get("timeout")
                .and_then(Value::as_u64)
                .unwrap_or(0),
        );
        self.job = Some(Job {
            id: id.clone(),
            call,
            command,
            pinning: listing,
            stopped_as: None,
            due: Instant::now() + COMMAND_TIMEOUT + asked,
        });
        self.send_command(&id, &attempt, fields).await
    }

    fn translate(&mut self, offer: &Offer) -> Result<(Call, Command), Problem> {
        if offer.body_follows {
            return Err(Problem::new(
                ErrorCode::Unsupported,
                "the job is too large for Kelpie's account link",
            ));
        }
        let mut call = Call::decode(&offer.body)?;
        self.secrets
            .fill(&mut call, offer.node_context.as_deref())?;
        let command = Command::of(&call, &self.hello.capabilities, &self.hello.platform)?;
        if !self.is_ready && command.operation != "present" {
            return Err(Problem::new(
                ErrorCode::Paused,
                "the app is paused or in the background; its owner can resume it, or try `present`",
            ));
        }
        Ok((call, command))
    }

    async fn stop(&mut self, outcome: Outcome) -> anyhow::Result<()> {
        let Some(job) = &mut self.job else {
            return Ok(());
        };
        ensure!(
            job.stopped_as.replace(outcome).is_none(),
            "it does not answer a cancel"
        );
        job.due = Instant::now() + CANCEL_TIMEOUT;
        let id = uuid_of(&job.id);
        let attempt = job.pinning.clone().unwrap_or_else(|| id.clone());
        self.send("cancel", &id, &attempt, 2, json!({})).await
    }

    async fn handle_app_frame(&mut self, frame: Incoming) -> anyhow::Result<()> {
        self.heard = Instant::now();
        match frame.kind.as_str() {
            "heartbeat" => {
                self.is_ready = frame.lifecycle == "ready";
                let status = Status {
                    clock_ms: millis(self.began.elapsed()),
                    paused: !self.is_ready,
                    unix_ms: unix_ms(),
                    ..Status::default()
                };
                Ok(self.link.heartbeat(&status)?)
            }
            "auth" => self.check(frame.ticket).await,
            "event" if ["completed", "failed", "cancelled"].contains(&frame.state.as_str()) => {
                self.conclude(frame).await
            }
            _ => Ok(()),
        }
    }

    async fn conclude(&mut self, event: Incoming) -> anyhow::Result<()> {
        ensure!(
            [&event.job_id, &event.attempt_id]
                .iter()
                .all(|id| id.len() == 36),
            "it sent an event with a bad id"
        );
        let Some(id) = attempt_of(&event.job_id).filter(|_| event.job_id == event.attempt_id)
        else {
            self.send("ack", &event.job_id, &event.attempt_id, 2, json!({}))
                .await?;
            return match self
                .job
                .take_if(|job| job.pinning.as_ref() == Some(&event.attempt_id))
            {
                Some(job) => self.send_pinned_command(job, &event).await,
                None => Ok(()),
            };
        };
        let (call, stopped_as) = match self.job.take_if(|job| job.id == id) {
            Some(job) => (Some(job.call), job.stopped_as),
            None => (
                self.gateway
                    .links
                    .state()
                    .read(|core| core.sent_body(&self.link.id().node, &StepId::from(&id)))?
                    .and_then(|body| Call::decode(&body).ok()),
                None,
            ),
        };
        // Without a call the relay has no use for the result, and only acknowledges it.
        let report = call.map(|call| {
            self.secrets.seal_from_app(
                &call,
                results::report(&call, &event, stopped_as.unwrap_or(Outcome::Failed)),
            )
        });
        self.unacknowledged.push(id.clone());
        Ok(self.finish(id, report.unwrap_or_default())?)
    }

    /// Sends a job's own command, now that the listing has ended.
    async fn send_pinned_command(
        &mut self,
        mut job: Job,
        listing: &Incoming,
    ) -> anyhow::Result<()> {
        let pin: Result<Pin, Report> = match (job.stopped_as, listing.state.as_str()) {
            (Some(outcome), _) => Err(Report::because(
                outcome,
                ErrorCode::BrowserCancelled,
                "it ended before it was sent to the app",
            )),
            (None, "completed") => job
                .command
                .pin(&listing.output)
                .map_err(|problem| Report::with_problem(Outcome::Refused, problem)),
            (None, _) => {
                let why = format!(
                    "the app would not list its tabs ({:.300}), so nothing was sent",
                    listing.error.as_deref().unwrap_or(&listing.state)
                );
                Err(Report::because(
                    Outcome::Refused,
                    ErrorCode::BrowserAppUnavailable,
                    why,
                ))
            }
        };
        match pin {
            Err(report) => Ok(self.finish(job.id, report)?),
            Ok(pin) => {
                let id = job.id.clone();
                let fields = job.command.fields(Some(&pin));
                job.pinning = None;
                self.job = Some(job);
                self.send_command(&id, &uuid_of(&id), fields).await
            }
        }
    }
}
