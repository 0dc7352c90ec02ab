//! A link to the relay that a paired computer brings along. It lasts for one connection, and stores
//! nothing.

use std::{io, sync::Arc};

use bytes::Bytes;
use drover_proto::limits::ADMISSION_TIMEOUT;
use drover_transport::Connection;
use tokio::{sync::watch, time::timeout};

use super::{Link, LinkContext};
use crate::{
    account_gate::AccountGate, enrolment::Enrolment, executor::Executor, inbox::Peer,
    lan_audit::LanClient,
};

pub(crate) struct LanLink {
    pub connection: Connection,
    pub client: Arc<LanClient>,
    /// The seed of the key by which the computer's relay knows this node.
    pub seed: [u8; 32],
    pub node_name: String,
    pub join_secret: Bytes,
    /// The last request for a new link that was made before this connection was accepted. It proves
    /// no later one.
    pub proves: u64,
    pub account_gate: Option<Arc<AccountGate>>,
}

impl LanLink {
    pub(crate) async fn serve<E: Executor>(self, mut node: LinkContext<E>) -> io::Result<()> {
        node.hello.name = self.node_name;
        node.hello.name_is_default = false;
        node.hello.join_secret = self.join_secret;
        let proofs = node.worker.proofs.lan.clone();
        let enrolment = Enrolment::transient(&self.seed, self.connection.url().clone());
        let mut link =
            Link::new(node, enrolment, watch::Sender::default(), None).map_err(io::Error::other)?;
        link.peer = Peer::Lan(self.client);
        link.account_gate = self.account_gate;

        let open = timeout(ADMISSION_TIMEOUT, link.introduce(self.connection)).await??;
        proofs.send_modify(|proofs| proofs.proved = proofs.proved.max(self.proves));
        link.serve(open).await?;
        Ok(())
    }
}
