//! Which link speaks for each node, and what comes over it.

use std::{net::IpAddr, time::Duration};

use bytes::Bytes;
use drover_proto::{
    ErrorCode,
    ids::NodeId,
    v1::{
        Empty, Facts, Hello, Machine, OpenPipe, Problem, RelayInfo, Report, Welcome,
        relay_frame::Frame,
    },
};

use super::Core;
use crate::{
    dispatch::{Presence, StepId},
    effects::{CloseReason, LinkEvent},
    fleet::{
        Absence, ConnectionId, Heartbeat, LinkId, LinkState, Member, NodeClocks, NodeCondition,
        Owner, revoked,
    },
};

/// These are enough that one of them outlives a snapshot of the relay, and few enough that a
/// decision stays cheap.
const FIRST_WITNESSES: usize = 32;
/// How many of the results that a new link still holds are looked at. Each may be answered with a
/// frame, and they must all fit in its queue.
pub const MAX_HELD_RESULTS: usize = 512;

/// A node that has proved its key.
pub struct Applicant {
    pub hello: Hello,
    pub address: IpAddr,
    /// The name of the transport that it came by.
    pub transport: &'static str,
    /// Whose ticket it has shown, if it links by a sign-in.
    pub owner: Option<SignedInOwner>,
    pub connection: ConnectionId,
    /// The secret by which the link's other streams will be known.
    pub link_secret: String,
    /// The clocks of the status in its hello.
    pub clocks: NodeClocks,
    pub relay_info: RelayInfo,
}

#[derive(Clone)]
pub struct SignedInOwner {
    pub person_id: String,
    pub name: String,
    /// The link ends with this sign-in. A Kelpie app of an account that is no person here has none.
    pub sign_in: Option<String>,
}

pub enum Admission {
    Linked(LinkId),
    /// Another process holds this node's link. If that answers a probe, the applicant is a clone.
    Contested(LinkId),
}

impl Core {
    /// Whether a node with this key, or else with this join token, would be let in.
    pub fn check_admission(&self, public_key: &Bytes, join_secret: &[u8]) -> Result<(), Problem> {
        self.registry.check(public_key, join_secret, self.now_ms)
    }

    pub(super) fn admit(
        &mut self,
        applicant: &Applicant,
        silent: Option<ConnectionId>,
    ) -> Result<Admission, Problem> {
        let hello = &applicant.hello;
        let node = self.identify(applicant)?;
        let member = self.registry.get_mut(&node).ok_or_else(revoked)?;
        if let Some(old) = &member.link {
            let old_link = LinkId {
                node: node.clone(),
                connection: old.connection,
            };
            if old.process != hello.process && silent != Some(old.connection) {
                return Ok(Admission::Contested(old_link));
            }
            self.effects
                .link_events
                .push(LinkEvent::Closed(old_link, CloseReason::Superseded));
        }

        member.record.facts = applicant.facts(self.now_ms);
        member.record.absence = Absence::None;
        member.link = Some(applicant.link_state(self.decisions));
        let welcome = Welcome {
            node_id: node.to_string(),
            name: member.record.name.clone(),
            link_key: format!("{node}.{}", applicant.link_secret),
            relay_info: Some(Box::new(applicant.relay_info.clone())),
            owner: member.record.owner_name(),
        };
        let link = LinkId {
            node,
            connection: applicant.connection,
        };
        self.effects
            .link_events
            .push(LinkEvent::Opened(link.clone()));
        self.send(&link.node, Frame::Welcome(welcome));
        self.announce_lease(&link.node);
        self.check_node_mark(&link.node, &hello.relay_mark);
        self.change_condition(&link, applicant.condition(), applicant.clocks);
        self.save_node(&link.node);
        Ok(Admission::Linked(link))
    }

    /// Finds the node that has the applicant's key, or enrols a new one.
    fn identify(&mut self, applicant: &Applicant) -> Result<NodeId, Problem> {
        let person = applicant
            .owner
            .as_ref()
            .map(|owner| owner.person_id.as_str());
        self.check_owner(person)?;
        let Some(id) = self.registry.id_of_key(&applicant.hello.public_key)? else {
            return self.enrol(applicant);
        };
        let enrolled_by = self.record(&id).and_then(|record| record.owner.as_ref());
        if enrolled_by.map(|owner| owner.id.as_str()) != person {
            let why = "this node was enrolled under another sign-in, or by a token; link it \
                       that way, or add --new-identity";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        Ok(id)
    }

    fn enrol(&mut self, applicant: &Applicant) -> Result<NodeId, Problem> {
        let owner = applicant.owner.as_ref().map(|owner| Owner {
            id: owner.person_id.clone(),
            name: owner.name.clone(),
        });
        let (id, invite) = self.registry.enrol(&applicant.hello, owner, self.now_ms)?;
        let detail = format!("{} from {}", applicant.hello.name, applicant.address);
        if let Some(invite) = invite {
            let detail = format!("{detail}, by the invite {}", invite.id());
            self.audit(&invite.created_by, "enrol", &id, detail);
            self.effects
                .writes
                .invites
                .insert(invite.secret_hash, invite);
        } else if let Some(owner) = &applicant.owner {
            self.audit(&owner.name, "enrol", &id, detail);
        }
        Ok(id)
    }

    pub(super) fn refuse_clone(&mut self, node: &NodeId, from: IpAddr) -> Problem {
        if let Some(member) = self.registry.get_mut(node) {
            member.clash = Some((self.now_ms, from));
        }
        self.audit("relay", "refuse_clone", node, format!("from {from}"));
        Problem::new(
            ErrorCode::Cloned,
            "another machine is linked with this node's key, so one of the two homes is a clone \
             of the other; enrol the clone afresh with `--join TOKEN --name NAME --new-identity`, \
             and start the original again",
        )
    }

    /// Whether this is still the node's link.
    fn is_current(&self, link: &LinkId) -> bool {
        self.link_of(&link.node).as_ref() == Some(link)
    }

    fn link_of(&self, node: &NodeId) -> Option<LinkId> {
        self.registry.get(node)?.link_id()
    }

    /// The node, if this is still its link.
    pub(super) fn linked_member(&mut self, link: &LinkId) -> Option<&mut Member> {
        self.registry.get_mut(&link.node).filter(|member| {
            member
                .link
                .as_ref()
                .is_some_and(|state| state.connection == link.connection)
        })
    }

    /// Sends a frame once all that came before it is stored. Returns false if the node is offline.
    pub(super) fn send(&mut self, node: &NodeId, frame: Frame) -> bool {
        let Some(link) = self.link_of(node) else {
            return false;
        };
        self.effects.frames.push((link, frame));
        true
    }

    pub(super) fn request_pipe(&mut self, node: &NodeId, request: OpenPipe) -> bool {
        self.send(node, Frame::OpenPipe(request))
    }

    pub(super) fn broadcast_relay_info(&mut self, info: RelayInfo) {
        for link in self.registry.members().filter_map(Member::link_id) {
            self.effects
                .frames
                .push((link, Frame::RelayInfo(info.clone())));
        }
    }

    pub(super) fn mark_first_witnesses(&mut self) {
        // An agent of revision 0 keeps no mark.
        let able: Vec<LinkId> = self
            .registry
            .members()
            .filter(|member| member.record.facts.revision > 0)
            .filter_map(Member::link_id)
            .take(FIRST_WITNESSES)
            .collect();
        for link in able {
            self.mark_decisions(&link);
        }
    }

    /// Sends the node a frame if its mark is older than the last decision. Any frame carries a
    /// mark.
    fn mark_decisions(&mut self, link: &LinkId) {
        let decisions = self.decisions;
        if let Some(Member {
            link: Some(state), ..
        }) = self.linked_member(link)
            && state.marked_decisions < decisions
        {
            state.marked_decisions = decisions;
            self.send(&link.node, Frame::Heartbeat(Empty {}));
        }
    }

    /// Heartbeats touch only memory.
    pub(super) fn record_heartbeats(&mut self, heartbeats: Vec<Heartbeat>) {
        for Heartbeat {
            link,
            clocks,
            age_ms,
        } in heartbeats
        {
            self.record_heartbeat(&link, clocks, self.now_ms.saturating_sub(age_ms));
        }
    }

    fn record_heartbeat(&mut self, link: &LinkId, clocks: NodeClocks, at_ms: u64) {
        self.mark_decisions(link);
        let Some(Member {
            record,
            link: Some(state),
            ..
        }) = self.linked_member(link)
        else {
            return;
        };
        state.clock_ahead_ms = clocks.ahead_ms;
        if state.condition.away.is_none() {
            record.last_seen_ms = at_ms;
        }
        self.dispatcher
            .heard(&link.node, clocks.monotonic_ms, at_ms);
    }

    pub(super) fn change_condition(
        &mut self,
        link: &LinkId,
        condition: NodeCondition,
        clocks: NodeClocks,
    ) {
        let now_ms = self.now_ms;
        self.mark_decisions(link);
        let Some(Member {
            record,
            link: Some(state),
            ..
        }) = self.linked_member(link)
        else {
            return;
        };
        let is_present = condition.away.is_none();
        state.condition = condition;
        state.clock_ahead_ms = clocks.ahead_ms;
        if is_present {
            record.last_seen_ms = now_ms;
        }
        if state.present.replace(is_present) == Some(is_present) {
            self.dispatcher
                .heard(&link.node, clocks.monotonic_ms, now_ms);
        } else if is_present {
            let presence = Presence {
                process: state.process,
                capacity: record.facts.capacity,
                clock_ms: clocks.monotonic_ms,
            };
            let held = std::mem::take(&mut state.held);
            // The gateway's apps have neither a revision nor a clock, and never deny an earlier
            // link's job.
            if record.facts.revision == 0 && presence.clock_ms > 0 {
                self.dispatcher
                    .doubt_earlier_processes(&link.node, presence.process);
            }
            self.dispatcher.linked(&link.node, presence, held);
        } else {
            self.dispatcher.unlinked(&link.node, Duration::ZERO);
        }
    }

    pub(super) fn record_machine(&mut self, link: &LinkId, machine: Machine) {
        if let Some(member) = self.linked_member(link) {
            member.record.facts.machine = Some(machine);
            self.save_node(&link.node);
        }
    }

    pub(super) fn record_progress(&mut self, link: &LinkId, step: &StepId, phase: String) {
        self.dispatcher.progress(&link.node, step, phase);
    }

    pub(super) fn record_result(&mut self, link: &LinkId, step: StepId, report: Report) {
        if self.is_current(link) {
            self.dispatcher.finished(&link.node, step, report);
        }
    }

    pub(super) fn renew_ticket(&mut self, link: &LinkId, sign_in: String) {
        if let Some(Member {
            link: Some(state), ..
        }) = self.linked_member(link)
        {
            state.sign_in = Some(sign_in);
        }
    }

    pub(super) fn unlink(&mut self, link: &LinkId, absence: Absence, grace: Duration) {
        let Some(member) = self.linked_member(link) else {
            return;
        };
        member.link = None;
        member.record.absence = absence;
        tracing::info!("{} is offline", member.record.name);
        self.close_link(link.clone(), CloseReason::Superseded);
        let grace = if absence == Absence::Broken {
            grace
        } else {
            Duration::ZERO
        };
        self.dispatcher.unlinked(&link.node, grace);
        self.save_node(&link.node);
    }

    pub(super) fn close_link(&mut self, link: LinkId, reason: CloseReason) {
        self.effects
            .link_events
            .push(LinkEvent::Closed(link, reason));
    }

    pub(super) fn end_sign_in(&mut self, person: &str, sign_in: &str, reason: &str) {
        self.sign_in_ended(sign_in);
        self.audit(person, "sign_out", sign_in, reason.to_owned());
    }

    /// A signed-in node's link ends with its sign-in, and so does an operator's stream.
    pub(super) fn sign_in_ended(&mut self, sign_in: &str) {
        self.enforcement
            .ended_sign_ins
            .insert(sign_in.to_owned(), self.now_ms);
        self.enforcement.is_due = true;
        let ended: Vec<LinkId> = self
            .registry
            .members()
            .filter(|member| {
                member
                    .link
                    .as_ref()
                    .is_some_and(|state| state.sign_in.as_deref() == Some(sign_in))
            })
            .filter_map(Member::link_id)
            .collect();
        for link in ended {
            self.close_link(link, CloseReason::SignInEnded);
        }
    }
}

impl Applicant {
    /// The condition that its hello reports.
    pub fn condition(&self) -> NodeCondition {
        self.hello
            .status
            .as_ref()
            .map_or_else(NodeCondition::default, NodeCondition::of)
    }

    /// What it says of itself, with what the relay adds. Its boot is reckoned from its uptime, so a
    /// node whose wall clock is wrong still has the right one.
    fn facts(&self, now_ms: u64) -> Facts {
        let facts = self.hello.facts.clone().unwrap_or_default();
        // A node that stands for another machine has its own clock, and not that machine's.
        let booted_unix_ms = match facts.machine {
            Some(_) => now_ms.saturating_sub(self.clocks.monotonic_ms),
            None => 0,
        };
        Facts {
            linked_from: self.address.to_canonical().to_string(),
            booted_unix_ms,
            ..facts
        }
    }

    fn link_state(&self, marked_decisions: u64) -> LinkState {
        LinkState {
            connection: self.connection,
            process: self.hello.process,
            sign_in: self.owner.as_ref().and_then(|owner| owner.sign_in.clone()),
            transport: self.transport,
            condition: NodeCondition::default(),
            clock_ahead_ms: 0,
            present: None,
            held: self
                .hello
                .held
                .iter()
                .take(MAX_HELD_RESULTS)
                .map(StepId::from)
                .collect(),
            marked_decisions,
        }
    }
}
