//! Tests that need a network of their own.

mod local_network;
mod machine_proxy;
mod side_ways;

use std::fs;

use nix::ifaddrs::getifaddrs;
use tokio::process::Command;

use crate::{
    policy::is_out_of_reach,
    rig::{Rig, headless, inner_run, passes, rerun},
    site::Site,
};

const HOSTS: &str = "127.0.0.1 localhost\n169.254.7.7 near.test\n198.51.100.7 alias.test\n";

fn network() -> String {
    fs::read_link("/proc/self/ns/net")
        .unwrap()
        .display()
        .to_string()
}

async fn run(line: &str) {
    let status = Command::new("sh")
        .args(["-c", line])
        .status()
        .await
        .unwrap();
    assert!(
        status.success(),
        "this test needs root and iproute2 to run `{line}`"
    );
}

/// Proves that there is no way out before any address is added.
async fn furnish_namespace(outer_network: &str, hosts: &std::path::Path) {
    assert!(outer_network.starts_with("net:") && network() != outer_network);
    run("ip link set lo up").await;
    let has_ip = |address: nix::sys::socket::SockaddrStorage| address.as_link_addr().is_none();
    assert!(
        getifaddrs()
            .unwrap()
            .all(|link| link.interface_name == "lo" || !link.address.is_some_and(has_ip))
    );
    run("ip address add 169.254.7.7/32 dev lo && ip address add 198.51.100.7/32 dev lo").await;
    fs::write(hosts, HOSTS).unwrap();
    // The mount is private to this process and its children.
    run(&format!("mount --bind {} /etc/hosts", hosts.display())).await;
}

#[tokio::test]
#[ignore = "needs root; run ./tests/run"]
async fn pages_reach_neither_link_local_addresses_nor_the_relay_under_other_names() {
    let Some(outer_network) = inner_run() else {
        let mut isolated = rerun(
            &["unshare", "--net", "--mount", "--propagation", "private"],
            &network(),
        );
        return passes(&mut isolated, "root, to make a network namespace").await;
    };
    let dir = tempfile::tempdir().unwrap();
    furnish_namespace(&outer_network, &dir.path().join("hosts")).await;
    let rig = Rig::with(headless(), dir, "0.0.0.0:0").await;
    let near = Site::start("0.0.0.0:0").await;
    let (near_port, relay_port) = (near.address.port(), rig.relay.address.port());

    for host in [
        "169.254.7.7",
        "0xa9fe0707",
        "[::ffff:169.254.7.7]",
        "[fe80::7]",
    ] {
        is_out_of_reach(&rig, &format!("{host}:{near_port}")).await;
    }
    for host in ["198.51.100.7", "127.8.8.8"] {
        is_out_of_reach(&rig, &format!("{host}:{relay_port}")).await;
    }
    is_out_of_reach(&rig, &format!("near.test:{near_port}")).await;
    is_out_of_reach(&rig, &format!("alias.test:{relay_port}")).await;
    assert_eq!([near.requests(), rig.relay.requests()].concat(), [""; 0]);

    // The listener and the names do work, so it was the device that kept the pages away.
    tokio::net::TcpStream::connect(("near.test", near_port))
        .await
        .unwrap();
    rig.ok(
        "navigate",
        serde_json::json!({"url": format!("http://alias.test:{near_port}/allowed")}),
    )
    .await;
    near.asked_for("/allowed").await;

    let unknown = rig
        .call(
            "navigate",
            serde_json::json!({"url": "http://unknown.test/"}),
        )
        .await;
    assert!(
        unknown
            .error
            .unwrap()
            .message
            .contains("its name was not found")
    );
    side_ways::a_name_that_changes_leads_nowhere_new(&rig).await;
    side_ways::calls_and_datagrams_pass_the_guard_or_nothing(&rig).await;
    side_ways::no_other_user_gets_through_the_proxy(&rig).await;
}
