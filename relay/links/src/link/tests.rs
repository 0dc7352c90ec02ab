use std::{sync::mpsc, thread};

use drover_core::{commands::AddInvite, fleet::Invite};
use drover_database::Database;
use drover_proto::{
    ids,
    v1::{Facts, Kind, NodeState},
};
use drover_store::Store;
use drover_transport::Transport;

use super::*;
use crate::outbox::OutgoingFrames;

/// A real core with one linked node. Nothing is committed, since no committer runs.
async fn link_one(dir: &std::path::Path) -> (Links, Link, OutgoingFrames) {
    let store = Store::new(Database::sqlite(&dir.join("relay.db")).await.unwrap());
    let table = Arc::new(LinkTable::default());
    let state = SharedState::load(store, dir, table.clone(), Arc::default(), None)
        .await
        .unwrap();
    let invite = Invite {
        secret_hash: ids::sha256(b"secret"),
        created_by: "relay".to_owned(),
        maker: None,
        created_ms: 0,
        beside_relay: true,
        uses_left: 1,
        expires_ms: u64::MAX,
        revoked: false,
        labels: Default::default(),
        ephemeral_ms: 0,
    };
    state.apply(AddInvite { invite }).unwrap().unwrap();

    let (outbox, frames) = Outbox::new();
    let hello = Hello {
        public_key: "key".into(),
        join_secret: "secret".into(),
        name: "web-1".to_owned(),
        kind: Kind::Server.into(),
        facts: Some(Facts {
            capacity: 1,
            ..Facts::default()
        }),
        ..Hello::default()
    };
    let peer = Peer {
        address: ([127, 0, 0, 1], 1).into(),
        transport: Transport::Tcp,
    };
    let arrival = Arrival {
        hello,
        peer,
        owner: None,
        outbox,
        relay_info: watch::Sender::default().subscribe(),
    };
    let links = Links::new(table, state);
    let link = links.admit(arrival).await.unwrap();
    (links, link, frames)
}

fn listed(links: &Links) -> v1::Node {
    let fleet = links.state().snapshot().unwrap();
    fleet.nodes().next().unwrap().describe(unix_ms(), None)
}

#[tokio::test]
async fn an_ordinary_heartbeat_does_not_wait_for_the_core_and_reaches_it_later() {
    let dir = tempfile::tempdir().unwrap();
    let (links, mut link, _frames) = link_one(dir.path()).await;
    // The hello had no time in it, so the node's clock seems far behind until the core hears
    // better.
    assert_eq!(listed(&links).notes[0].code(), ErrorCode::Clock);

    let status = v1::Status {
        unix_ms: unix_ms(),
        ..v1::Status::default()
    };
    let (sender, answered) = mpsc::channel();
    let link = &mut link;
    let in_time = thread::scope(|scope| {
        links.state().read(|_| {
            scope.spawn(move || sender.send(link.heartbeat(&status)));
            answered.recv_timeout(Duration::from_secs(20))
        })
    });
    assert_eq!(in_time, Ok(Ok(Ok(()))));

    links.flush_heartbeats();
    assert_eq!(listed(&links).notes, []);
}

#[tokio::test]
async fn readers_share_a_snapshot_until_something_changes() {
    let dir = tempfile::tempdir().unwrap();
    let (links, mut link, _frames) = link_one(dir.path()).await;
    let before = links.state().snapshot().unwrap();
    link.heartbeat(&v1::Status::default()).unwrap();
    assert!(Arc::ptr_eq(&before, &links.state().snapshot().unwrap()));

    link.heartbeat(&v1::Status {
        paused: true,
        ..v1::Status::default()
    })
    .unwrap();
    assert_eq!(listed(&links).state(), NodeState::Paused);
    link.end(Absence::Exited, Duration::ZERO);
    assert_eq!(listed(&links).state(), NodeState::Offline);

    let earlier = before.nodes().next().unwrap();
    assert_eq!(earlier.state, NodeState::Ready);
    assert!(earlier.member.link.is_some());
}
