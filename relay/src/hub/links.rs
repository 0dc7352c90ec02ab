//! Which link speaks for each node.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use drover_proto::{
    ErrorCode, ids, names,
    time::unix_ms,
    v1,
    v1::{AttemptId, Hello, Problem, RelayFrame, RelayInfo, Welcome, relay_frame::Frame},
};
use drover_transport::{Peer, Transport};
use tokio::{
    sync::{Semaphore, mpsc, oneshot, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{Hub, State};
use crate::{
    dispatch::Presence,
    registry::{Absence, Member, Owner},
};

/// Frames that may wait for a node that is slow to read. One more ends its link.
const MAX_QUEUED_FRAMES: usize = 1024;
/// Large results that one node may be sending at once.
const MAX_DELIVERIES: usize = 2;
/// How long a node's old link has to answer before a new process takes its place.
const PROBE_WAIT: Duration = Duration::from_secs(3);
/// Enough that one of them outlives a snapshot of the relay, and few enough that a decision stays
/// cheap.
const FIRST_WITNESSES: usize = 32;
const MAX_REASON_CHARS: usize = 200;

/// One link of one node. Only that node knows the key.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct LinkId {
    pub node: String,
    key: String,
}

impl LinkId {
    /// Reads what a `Welcome` gave as its `link_key`.
    pub(crate) fn parse(text: &str) -> Self {
        let (node, key) = text.split_once('.').unwrap_or_default();
        Self {
            node: node.to_owned(),
            key: key.to_owned(),
        }
    }
}

/// The way to a node.
#[derive(Clone)]
pub(crate) struct Outbox {
    frames: mpsc::Sender<Result<RelayFrame, Status>>,
    /// Set when the link is to end.
    pub ended: CancellationToken,
}

impl Outbox {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Result<RelayFrame, Status>>) {
        let (frames, receiver) = mpsc::channel(MAX_QUEUED_FRAMES);
        (
            Self {
                frames,
                ended: CancellationToken::new(),
            },
            receiver,
        )
    }

    pub(crate) fn send(&self, frame: Frame) {
        self.send_marked(frame, Bytes::new());
    }

    /// `mark` is that of the commit which lets the frame go.
    pub(super) fn send_marked(&self, frame: Frame, mark: Bytes) {
        if self
            .frames
            .try_send(Ok(RelayFrame {
                frame: Some(frame),
                mark,
            }))
            .is_err()
        {
            self.ended.cancel();
        }
    }

    pub(crate) fn close(&self, reason: Status) {
        drop(self.frames.try_send(Err(reason)));
        self.ended.cancel();
    }
}

/// Dropping it ends the link.
pub(crate) struct LinkHandle {
    key: String,
    process: u64,
    /// The sign-in that its ticket came from.
    sign_in: Option<String>,
    pub(super) outbox: Outbox,
    pub transport: Transport,
    pub paused: bool,
    /// Why the machine that the node stands for cannot be reached.
    pub away: Option<Problem>,
    /// Whether the dispatcher takes the node to be online. It is unset until the first status.
    present: Option<bool>,
    /// The results that the node had when it linked, until the dispatcher has been told.
    held: Vec<AttemptId>,
    pub disk_full: bool,
    pub clock_ahead_ms: i64,
    pub deliveries: Arc<Semaphore>,
    /// How many of the relay's decisions its last mark covers.
    marked_decisions: u64,
    probes: Vec<(u64, oneshot::Sender<()>)>,
}

impl LinkHandle {
    pub(super) fn close(self, reason: Status) {
        self.outbox.close(reason);
    }
}

impl Drop for LinkHandle {
    fn drop(&mut self) {
        self.outbox.ended.cancel();
    }
}

/// A node that has proved its key.
pub(crate) struct Applicant {
    pub hello: Hello,
    pub peer: Peer,
    pub ticket: Option<drover_identity::Ticket>,
    pub outbox: Outbox,
    pub relay_info: watch::Receiver<RelayInfo>,
}

enum Admission {
    Linked(LinkId),
    /// Another process holds this node's link, and has been probed. An answer means a clone.
    Contested(LinkId, oneshot::Receiver<()>),
}

impl Hub {
    /// Gives the applicant its node's link, unless the process that has it still answers.
    pub(crate) async fn admit(&self, applicant: &Applicant) -> Result<LinkId, Problem> {
        let mut silent = None;
        loop {
            match self.with(|state| state.admit(applicant, silent.as_ref()))?? {
                Admission::Linked(link) => return Ok(link),
                Admission::Contested(old, answered) => {
                    if let Ok(Ok(())) = timeout(PROBE_WAIT, answered).await {
                        return Err(
                            self.with(|state| state.refuse_clone(&old.node, applicant.peer))?
                        );
                    }
                    silent = Some(old);
                }
            }
        }
    }
}

impl State {
    /// `silent` is a link that was probed for this applicant and did not answer.
    fn admit(
        &mut self,
        applicant: &Applicant,
        silent: Option<&LinkId>,
    ) -> Result<Admission, Problem> {
        let node = self.identify(applicant)?;
        let member = self
            .registry
            .get_mut(&node)
            .ok_or_else(crate::registry::revoked)?;
        if let Some(old) = &mut member.link
            && old.process != applicant.hello.process
            && silent.is_none_or(|silent| silent.key != old.key)
        {
            let (number, (answer, answered)) =
                (u64::from_ne_bytes(ids::random()), oneshot::channel());
            old.probes.retain(|(_, waiting)| !waiting.is_closed());
            old.probes.push((number, answer));
            old.outbox.send(Frame::Probe(number));
            return Ok(Admission::Contested(
                LinkId {
                    node,
                    key: old.key.clone(),
                },
                answered,
            ));
        }

        let (link, hello) = (
            LinkId {
                node,
                key: ids::secret(),
            },
            &applicant.hello,
        );
        let facts = hello.facts.clone().unwrap_or_default();
        (member.record.facts, member.record.absence) = (facts, Absence::None);
        member.link = Some(applicant.handle(link.key.clone(), self.decisions));
        let relay_info = applicant.relay_info.borrow().clone();
        let welcome = Welcome {
            node_id: link.node.clone(),
            name: member.record.name.clone(),
            link_key: format!("{}.{}", link.node, link.key),
            relay_info: Some(Box::new(relay_info)),
            owner: member
                .record
                .owner
                .as_ref()
                .map(|owner| owner.name.clone())
                .unwrap_or_default(),
        };
        self.send(&link.node, Frame::Welcome(welcome));
        self.announce_lease(&link.node);
        self.hear_testimony(&link.node, &hello.relay_mark);
        self.heard(&link, hello.status.clone().unwrap_or_default());
        self.save_node(&link.node);
        Ok(Admission::Linked(link))
    }

    fn identify(
        &mut self,
        Applicant {
            hello,
            ticket,
            peer,
            ..
        }: &Applicant,
    ) -> Result<String, Problem> {
        self.check_owner(ticket.as_ref().map(|ticket| ticket.person_id.as_str()))?;
        if let Some(id) = self.registry.id_of_key(&hello.public_key)? {
            let owner = self
                .registry
                .get(&id)
                .and_then(|member| member.record.owner.as_ref());
            if owner.map(|owner| &owner.id) != ticket.as_ref().map(|ticket| &ticket.person_id) {
                let why = "this node was enrolled under another sign-in, or by a token; link it \
                           that way, or add --new-identity";
                return Err(Problem::new(ErrorCode::NotAllowed, why));
            }
            return Ok(id);
        }
        let owner = ticket.as_ref().map(|ticket| Owner {
            id: ticket.person_id.clone(),
            name: ticket.name.clone(),
        });
        let (id, invite) = self.registry.enrol(hello, owner, self.now_ms)?;
        let actor = invite
            .as_ref()
            .map(|invite| &invite.created_by)
            .or(ticket.as_ref().map(|ticket| &ticket.name));
        let by_invite = invite.as_ref().map_or(String::new(), |invite| {
            format!(", by the invite {}", invite.id())
        });
        let detail = format!("{} from {}{by_invite}", hello.name, peer.address.ip());
        self.audit(actor.map_or("", String::as_str), "enrol", &id, detail);
        self.batch
            .writes
            .invites
            .extend(invite.map(|invite| (invite.secret_hash, invite)));
        Ok(id)
    }

    fn refuse_clone(&mut self, node: &str, peer: Peer) -> Problem {
        let clash = Some((self.now_ms, peer.address.ip()));
        self.registry
            .get_mut(node)
            .into_iter()
            .for_each(|member| member.clash = clash);
        self.audit(
            "relay",
            "refuse_clone",
            node,
            format!("from {}", peer.address.ip()),
        );
        Problem::new(
            ErrorCode::Cloned,
            "another machine is linked with this node's key, so one of the two homes is a clone \
             of the other; enrol the clone afresh with `--join TOKEN --name NAME --new-identity`, \
             and start the original again",
        )
    }

    /// The node, if this is still its link.
    pub(super) fn holder(&mut self, link: &LinkId) -> Option<&mut Member> {
        let is_key = |handle: &LinkHandle| {
            aws_lc_rs::constant_time::verify_slices_are_equal(
                handle.key.as_bytes(),
                link.key.as_bytes(),
            )
            .is_ok()
        };
        self.registry
            .get_mut(&link.node)
            .filter(|member| member.link.as_ref().is_some_and(is_key))
    }

    pub(crate) fn link(&mut self, link: &LinkId) -> Option<&mut LinkHandle> {
        self.holder(link)?.link.as_mut()
    }

    pub(super) fn mark_first_witnesses(&mut self) {
        // An agent of revision 0 keeps no mark.
        let able = self
            .registry
            .members()
            .filter(|member| member.link.is_some() && member.record.facts.revision > 0);
        for node in able
            .take(FIRST_WITNESSES)
            .map(|member| member.record.id.clone())
            .collect::<Vec<_>>()
        {
            self.mark_decisions(&node);
        }
    }

    /// Any frame carries the mark.
    fn mark_decisions(&mut self, node: &str) {
        let Some(handle) = self
            .registry
            .get_mut(node)
            .and_then(|member| member.link.as_mut())
        else {
            return;
        };
        if std::mem::replace(&mut handle.marked_decisions, self.decisions) < self.decisions {
            self.send(node, Frame::Heartbeat(v1::Empty {}));
        }
    }

    /// A heartbeat touches only memory.
    pub(crate) fn heard(&mut self, link: &LinkId, status: v1::Status) {
        let now_ms = self.now_ms;
        self.mark_decisions(&link.node);
        let Some(Member {
            record,
            link: Some(handle),
            ..
        }) = self.holder(link)
        else {
            return;
        };
        let fitted = |why: Problem| {
            Problem::new(
                ErrorCode::from_wire(&names::coerce(&why.code)),
                format!("{:.MAX_REASON_CHARS$}", why.message),
            )
        };
        handle.away = status.away.map(fitted);
        let present = handle.away.is_none();
        record.last_seen_ms = if present { now_ms } else { record.last_seen_ms };
        (handle.paused, handle.disk_full) = (status.paused, status.disk_full);
        handle.clock_ahead_ms = status.unix_ms.wrapping_sub(unix_ms()) as i64;
        match (handle.present.replace(present) == Some(present), present) {
            (true, _) => self.dispatcher.heard(&link.node, status.clock_ms),
            (false, false) => self.dispatcher.unlinked(&link.node, Duration::ZERO),
            (false, true) => {
                let presence = Presence {
                    process: handle.process,
                    capacity: record.facts.capacity,
                    clock_ms: status.clock_ms,
                };
                let held = std::mem::take(&mut handle.held);
                // The gateway's apps have neither a revision nor a clock, and never deny an earlier
                // link's job.
                if record.facts.revision == 0 && presence.clock_ms > 0 {
                    self.dispatcher
                        .doubt_earlier_processes(&link.node, presence.process);
                }
                self.dispatcher.linked(&link.node, presence, held);
            }
        }
    }

    pub(crate) fn probe_answered(&mut self, link: &LinkId, number: u64) {
        for (_, waiting) in self
            .link(link)
            .into_iter()
            .flat_map(|handle| handle.probes.extract_if(.., move |probe| probe.0 == number))
        {
            let _ = waiting.send(());
        }
    }

    pub(crate) fn ticket_renewed(&mut self, link: &LinkId, sign_in: String) {
        self.link(link)
            .into_iter()
            .for_each(|handle| handle.sign_in = Some(sign_in.clone()));
    }

    /// `grace` is how long a broken link is given to come back.
    pub(crate) fn unlink(&mut self, link: &LinkId, absence: Absence, grace: Duration) {
        let Some(member) = self.holder(link) else {
            return;
        };
        (member.link, member.record.absence) = (None, absence);
        tracing::info!("{} is offline", member.record.name);
        self.dispatcher.unlinked(
            &link.node,
            if absence == Absence::Broken {
                grace
            } else {
                Duration::ZERO
            },
        );
        self.save_node(&link.node);
    }

    /// A signed-in node's link ends with its sign-in, and so does an operator's stream.
    pub(crate) fn sign_in_ended(&mut self, sign_in: &str) {
        self.guard
            .ended_sign_ins
            .insert(sign_in.to_owned(), self.now_ms);
        self.guard.is_due = true;
        let links = self
            .registry
            .members()
            .filter_map(|member| member.link.as_ref());
        for link in links.filter(|link| link.sign_in.as_deref() == Some(sign_in)) {
            link.outbox
                .close(Status::unauthenticated("the sign-in has ended"));
        }
    }
}

impl Applicant {
    fn handle(&self, key: String, marked_decisions: u64) -> LinkHandle {
        LinkHandle {
            key,
            process: self.hello.process,
            sign_in: self.ticket.as_ref().map(|ticket| ticket.sign_in.clone()),
            outbox: self.outbox.clone(),
            transport: self.peer.transport,
            paused: false,
            away: None,
            present: None,
            held: self
                .hello
                .held
                .iter()
                .take(MAX_QUEUED_FRAMES / 2)
                .cloned()
                .collect(),
            disk_full: false,
            clock_ahead_ms: 0,
            deliveries: Arc::new(Semaphore::new(MAX_DELIVERIES)),
            marked_decisions,
            probes: Vec::new(),
        }
    }
}
