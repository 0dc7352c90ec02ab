//! Admits a node, and tells the core what its link has to say.

use std::{sync::Arc, time::Duration};

use drover_core::{
    Admission, Applicant, SignedInOwner,
    commands::{AdmitNode, ChangeCondition, RecordHeartbeats, RecordResult, RefuseClone, Unlink},
    dispatch::StepId,
    fleet::{Absence, LinkId, NodeClocks, NodeCondition},
};
use drover_proto::{
    ErrorCode,
    ids::Id,
    time::unix_ms,
    v1,
    v1::{Finished, Hello, Problem, RelayInfo},
};
use drover_store::SharedState;
use drover_transport::Peer;
use tokio::sync::{Semaphore, watch};

use crate::{
    outbox::Outbox,
    table::{Connection, LinkTable},
};

/// How long a node's old link has to answer before a new process takes its place.
const PROBE_WAIT: Duration = Duration::from_secs(3);

/// The link table, joined to the core that sends through it. Clones share both.
#[derive(Clone)]
pub struct Links {
    table: Arc<LinkTable>,
    state: SharedState,
}

/// A node that has proved its key.
pub struct Arrival {
    pub hello: Hello,
    pub peer: Peer,
    pub owner: Option<SignedInOwner>,
    pub outbox: Outbox,
    pub relay_info: watch::Receiver<RelayInfo>,
}

/// One node's link, held by the task that reads its connection. End it with [`Self::end`].
pub struct Link {
    id: LinkId,
    entry: TableEntry,
    /// The condition that the core was last told of.
    condition: NodeCondition,
}

/// Takes a connection out of the table when it is dropped, even in the middle of its admission.
struct TableEntry {
    links: Links,
    connection: Arc<Connection>,
}

impl Links {
    /// `state` must have been loaded with this `table`.
    pub fn new(table: Arc<LinkTable>, state: SharedState) -> Self {
        Self { table, state }
    }

    pub fn state(&self) -> &SharedState {
        &self.state
    }

    /// Gives the node its link, unless the process that has it still answers.
    pub async fn admit(&self, arrival: Arrival) -> Result<Link, Problem> {
        let Arrival {
            hello,
            peer,
            owner,
            outbox,
            relay_info,
        } = arrival;
        let entry = TableEntry {
            links: self.clone(),
            connection: self.table.add(outbox),
        };
        let mut applicant = Applicant {
            clocks: NodeClocks::of(&hello.status.clone().unwrap_or_default(), unix_ms()),
            hello,
            address: peer.address.ip(),
            transport: peer.transport.name(),
            owner,
            connection: entry.connection.id,
            link_secret: entry.connection.secret.clone(),
            relay_info: RelayInfo::default(),
        };
        let mut silent = None;
        loop {
            let admission = {
                // While this is borrowed it cannot change, so the node is either welcomed with a
                // change or linked in time to be told of it.
                let current = relay_info.borrow();
                applicant.relay_info.clone_from(&current);
                self.state.apply(AdmitNode {
                    applicant: &applicant,
                    silent,
                })??
            };
            let old = match admission {
                Admission::Linked(id) => {
                    return Ok(Link {
                        id,
                        entry,
                        condition: applicant.condition(),
                    });
                }
                Admission::Contested(old) => old,
            };
            if let Some(holder) = self.table.get(old.connection)
                && holder.answers_probe(PROBE_WAIT).await
            {
                return Err(self.state.apply(RefuseClone {
                    node: &old.node,
                    from: applicant.address,
                })?);
            }
            silent = Some(old.connection);
        }
    }

    /// Gives the core the clocks of all heartbeats since the last call, in one command.
    pub fn flush_heartbeats(&self) {
        let heartbeats = self.table.take_heartbeats();
        if !heartbeats.is_empty() {
            self.state.tell(RecordHeartbeats { heartbeats });
        }
    }

    /// The live link that a node's extra stream belongs to, and the turns that its large results
    /// take.
    pub fn find_by_key(&self, link_key: &str) -> Result<(LinkId, Arc<Semaphore>), Problem> {
        self.state.check_available()?;
        match self.table.find_by_key(link_key) {
            Some((link, connection)) => Ok((link, connection.deliveries.clone())),
            None => Err(Problem::new(
                ErrorCode::NotSignedIn,
                "this stream belongs to no live link",
            )),
        }
    }

    /// Takes in a result, whether it came on the link itself or on a stream of its own.
    pub fn record_result(&self, link: &LinkId, finished: Finished) -> Result<(), Problem> {
        let Some(attempt) = finished
            .attempt
            .filter(|attempt| Id::Job.fits(&attempt.job))
        else {
            return Err(Problem::invalid("the result names no attempt"));
        };
        // A result without a report has no outcome, which the core takes for uncertain.
        let report = finished.report.unwrap_or_default();
        self.state.apply(RecordResult {
            link,
            step: StepId::from(&attempt),
            report,
        })
    }
}

impl Link {
    pub fn id(&self) -> &LinkId {
        &self.id
    }

    /// Takes in a heartbeat. The core's lock is taken only if the node's condition has changed.
    pub fn heartbeat(&mut self, status: &v1::Status) -> Result<(), Problem> {
        let links = &self.entry.links;
        let clocks = NodeClocks::of(status, unix_ms());
        let condition = NodeCondition::of(status);
        if condition == self.condition {
            links.state.check_available()?;
            links.table.add_heartbeat(self.id.clone(), clocks);
            return Ok(());
        }
        // Its earlier heartbeats must not overtake this one.
        links.flush_heartbeats();
        self.condition = condition.clone();
        links.state.apply(ChangeCondition {
            link: &self.id,
            condition,
            clocks,
        })
    }

    pub fn probe_answered(&self, number: u64) {
        self.entry.connection.probe_answered(number);
    }

    /// `grace` is how long new work waits for a link that has broken to come back.
    pub fn end(self, absence: Absence, grace: Duration) {
        let links = &self.entry.links;
        // The node's last heartbeat says when it was last seen.
        links.flush_heartbeats();
        links.state.tell(Unlink {
            link: &self.id,
            absence,
            grace,
        });
    }
}

impl Drop for TableEntry {
    fn drop(&mut self) {
        self.links.table.remove(self.connection.id);
    }
}

#[cfg(test)]
mod tests;
