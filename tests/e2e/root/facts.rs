//! Facts that change under a running node, and services that have failed.

use serde_json::json;

use super::rig::{Host, Site};
use crate::harness::until;

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_due_reboot_is_known_with_the_result_and_a_new_address_soon_after() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let node = site.fleet.node("web");
    assert_eq!(
        (
            &node["addresses"],
            &node["linked_from"],
            &node["reboot_required"]
        ),
        (&json!(["192.0.2.10"]), &json!("192.0.2.10"), &json!(false))
    );
    for (script, is_due) in [
        ("touch /run/reboot-required", true),
        ("rm /run/reboot-required", false),
        (
            "mkdir -p /lib/modules/9.9; touch -d 2001-01-01 /lib/modules/9.9/modules.order",
            true,
        ),
    ] {
        site.fleet.run("web", &[], script).exits(0);
        let listed = site
            .fleet
            .drover(&["nodes", "reboot_required=yes", "--allow-empty"]);
        assert_eq!(
            listed.exits(0).stdout.contains("reboot required"),
            is_due,
            "{script}"
        );
    }

    host.sh(
        "ip address add 2001:db8::7/64 dev eth0 nodad; ip address add 198.51.100.7/24 dev eth0",
    );
    until("the relay knows them", || {
        site.fleet.node("web")["addresses"] == json!(["192.0.2.10", "198.51.100.7", "2001:db8::7"])
    });
    site.fleet
        .drover(&["nodes", "address=2001:db8::7"])
        .exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn the_failed_services_include_one_that_keeps_crashing_and_one_whose_file_has_gone() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let failed = || {
        let looked = site
            .fleet
            .drover(&["--json", "look", "web", "services", "--failed"]);
        let rows = looked.exits(0).result()["value"]["services"].take();
        let names = rows
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["name"].as_str().unwrap());
        names.collect::<Vec<_>>().join(" ")
    };
    host.sh("systemctl reset-failed");
    assert_eq!(failed(), "");
    for (name, settings) in [
        ("broken", "ExecStart=/bin/false"),
        (
            "crashing",
            "ExecStart=/bin/false\nRestart=always\nRestartSec=1h",
        ),
        ("removed", "ExecStart=/bin/false"),
        ("done", "ExecStart=/bin/true"),
        ("well", "ExecStart=/bin/sleep infinity"),
    ] {
        host.write(
            &format!("/etc/systemd/system/{name}.service"),
            &format!("[Service]\n{settings}\n"),
        );
        host.sh(&format!("systemctl start {name}"));
    }
    let expected = "broken.service crashing.service removed.service";
    until("they have failed", || failed() == expected);
    host.sh("rm /etc/systemd/system/removed.service; systemctl daemon-reload");
    assert_eq!(failed(), expected);
    site.fleet
        .drover(&["look", "web", "disks", "--failed"])
        .exits(2);
}
