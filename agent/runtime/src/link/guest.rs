//! A link to the relay that a paired computer brings along. It lasts for one connection, and stores
//! nothing.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use bytes::Bytes;
use drover_proto::{limits::ADMISSION_TIMEOUT, v1::Hello};
use drover_transport::Connection;
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Break, Link};
use crate::{Desk, Executor, enrolment::Enrolment, executor::LinkProofs, lan::logbook::Visitor};

pub(crate) struct Guest<E> {
    pub dir: PathBuf,
    pub desk: Desk,
    pub hello: Hello,
    pub executor: Arc<E>,
    /// Apart from the relay's, since a way in from the LAN does not prove that the relay can be
    /// reached.
    pub proofs: watch::Sender<LinkProofs>,
    pub shutdown: CancellationToken,
}

impl<E: Executor> Guest<E> {
    /// Ask as a connection is accepted: it proves no later request.
    pub(crate) fn proof_wanted(&self) -> u64 {
        self.proofs.borrow().wanted
    }

    pub(crate) async fn serve(
        &self,
        connection: Connection,
        visitor: Arc<Visitor>,
        (seed, address): ([u8; 32], SocketAddr),
        (name, join_secret): (String, Bytes),
        proof: u64,
    ) -> io::Result<()> {
        let enrolment = Enrolment::passing(&seed, address.into());
        let mut link = Link {
            dir: Some(self.dir.clone()),
            key: enrolment.key().map_err(io::Error::other)?,
            enrolment,
            sign_ins: self.desk.sign_ins.clone(),
            preference: self.desk.preference,
            hello: Hello {
                name,
                name_is_default: false,
                join_secret,
                ..self.hello.clone()
            },
            executor: self.executor.clone(),
            worker: self.desk.worker.clone(),
            activity: self.desk.activity.clone(),
            state: watch::Sender::default(),
            proofs: self.proofs.clone(),
            sign_in_changes: None,
            absence: self.executor.absence(),
            shutdown: self.shutdown.clone(),
            visitor: Some(visitor),
        };
        let broken = |(Break::Lost(problem) | Break::Refused(problem))| io::Error::other(problem);
        let open = timeout(ADMISSION_TIMEOUT, link.introduce(connection))
            .await?
            .map_err(broken)?;
        self.proofs
            .send_modify(|proofs| proofs.proved = proofs.proved.max(proof));
        link.serve(open).await.map(drop).map_err(broken)
    }
}
