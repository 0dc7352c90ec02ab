//! The world of each guide, and what happens in it between the reader's steps.

use std::{fs, io::Write, process::Stdio};

use serde_json::{Value, json};

use super::{ROOT, reader::Reader};
use crate::{
    harness::{PASSWORD, Process, binary, until},
    root::rig::{AGENT, Host, Machine, RELAY_IP, RELAY_NAME, RELAY_URL, Site},
};

/// A relay, and a laptop with a terminal that is signed in to it as the owner.
fn start(reader: &mut Reader, terminal: &str) -> (Site, Machine) {
    let site = Site::start();
    let laptop = site.machine();
    reader.alias(RELAY_NAME, "relay.example");
    open_trusting(reader, &site, &laptop, terminal, "ada");
    let login = format!("echo '{PASSWORD}' | drover login {RELAY_URL} --password-stdin");
    reader.prepare(terminal, &login);
    (site, laptop)
}

/// The guides' relay has a public certificate, so nobody there gives a fingerprint.
fn open_trusting(reader: &mut Reader, site: &Site, machine: &Machine, terminal: &str, user: &str) {
    reader.open_laptop(terminal, machine, user);
    let fingerprint = site.fleet.fingerprint();
    reader.prepare(
        terminal,
        &format!("export DROVER_CA_FINGERPRINT={fingerprint}"),
    );
}

pub(super) fn named_host(site: &Site, name: &str) -> Host {
    let host = Host::boot(site.machine());
    host.sh(&format!(
        "hostname {name}; echo {name} >/etc/hostname; echo 127.0.1.1 {name} >>/etc/hosts"
    ));
    host
}

fn server(site: &Site, name: &str, label: &str) -> Host {
    let host = named_host(site, name);
    host.copy_in(&binary("drover-agent"), AGENT);
    let token = site.fleet.invite(&["--label", label]);
    host.sh(&format!("echo {token} | drover-agent install"));
    host
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_bastion_is_replaced() {
    let mut reader = Reader::of("docs/guides/replace-a-bastion.md");
    let (site, laptop) = start(&mut reader, "ada");
    let web = named_host(&site, "web-1");
    reader.open_host("web-1", &web);
    open_trusting(&mut reader, &site, &laptop, "bob", "bob");

    // ssh finds its files by the user's entry, and not by HOME.
    let home = laptop.path("ada");
    laptop.cover(
        "/etc/passwd",
        &format!("root:x:0:0::{}:/bin/bash\n", home.display()),
    );
    web.install("openssh-server");
    reader.prepare(
        "ada",
        "mkdir .ssh && ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519",
    );
    web.sh("mkdir -p /root/.ssh; systemctl start ssh");
    web.copy_in(
        &home.join(".ssh/id_ed25519.pub"),
        "/root/.ssh/authorized_keys",
    );
    let host_key = web.read("/etc/ssh/ssh_host_ed25519_key.pub");
    fs::write(home.join(".ssh/known_hosts"), format!("web-1 {host_key}")).unwrap();

    reader.read_until("Work as you would over ssh");
    let reset = ["people", "reset-password", "bob", "--password-stdin"];
    Process::feeding(&mut site.fleet.cli(&reset), PASSWORD)
        .wait()
        .exits(0);
    reader.finish();
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_change_is_rolled_out_and_undone() {
    let mut reader = Reader::of("docs/guides/roll-out-a-change.md");
    let (site, _laptop) = start(&mut reader, "");
    let hosts = ["web-1", "web-2", "web-3"].map(|name| server(&site, name, "role=web"));
    for host in &hosts {
        host.install("nginx");
        host.sh("systemctl start nginx");
    }
    reader.open_host("web-2", &hosts[1]);
    reader.finish();
    for host in &hosts {
        until("nginx has let go of the port", || {
            host.try_sh("curl -s localhost:8081").code == 7
        });
    }
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_pipeline_deploys_with_a_token() {
    let mut reader = Reader::of("docs/guides/use-from-ci.md");
    let (site, _laptop) = start(&mut reader, "ada");
    let hosts = ["stage-1", "stage-2"].map(|name| server(&site, name, "env=staging"));
    let _production = site.join(&site.relay, "prod-1", &[]);
    let runner = site.machine();
    reader.open_laptop("ci", &runner, "ci");
    reader.save_in(runner.path("ci"));
    reader.finish();
    for host in &hosts {
        assert_eq!(host.sh("app").stdout, "version 2 is healthy\n");
    }
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_site_is_tested_on_two_devices() {
    let mut reader = Reader::of("docs/guides/test-a-site.md");
    let (site, laptop) = start(&mut reader, "");
    let labs = [site.machine(), site.machine()];
    reader.open_laptop("lab-1", &labs[0], "lab-1");
    reader.open_laptop("lab-2", &labs[1], "lab-2");
    for terminal in ["second", "third", "site"] {
        reader.open_laptop(terminal, &laptop, "ada");
    }
    let serve =
        format!("python3 -m http.server --bind 127.0.0.1 --directory '{ROOT}/deploy/demo' 3000");
    reader.start("site", &serve, "Serving HTTP");
    reader.finish();
    assert_eq!(fs::read_dir(laptop.path("ada/shots")).unwrap().count(), 3);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_ai_client_proposes_and_a_person_approves() {
    let mut reader = Reader::of("docs/guides/give-an-ai-client-access.md");
    let (site, laptop) = start(&mut reader, "");
    let host = server(&site, "stage-1", "env=staging");
    host.write("/etc/motd", "Welcome to staging.\n");
    let _production = site.join(&site.relay, "prod-1", &[]);
    reader.read_until("Approve what it proposes");

    // The test plays the client, from the file that the guide has had saved.
    let settings: Value = fs::read_to_string(laptop.path("ada/.mcp.json"))
        .unwrap()
        .parse()
        .unwrap();
    let settings = &settings["mcpServers"]["drover"];
    let program = binary(settings["command"].as_str().unwrap());
    let mut command = laptop.command(&[
        program.to_str().unwrap(),
        settings["args"][0].as_str().unwrap(),
    ]);
    command.env("HOME", laptop.path("client")).env(
        "DROVER_TOKEN",
        settings["env"]["DROVER_TOKEN"].as_str().unwrap(),
    );
    let mut server = Process::spawn(command.stdin(Stdio::piped()));
    let mut input = server.child.stdin.take().unwrap();
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let look = json!({"nodes": "all", "at": "file", "argument": "/etc/motd"});
    let step =
        json!({"step": "append", "path": "/etc/motd", "line": "Maintenance tonight at 22:00."});
    let change = json!({"nodes": "all", "steps": [step]});
    for (id, (method, params, answer)) in [
        ("initialize", client, "serverInfo"),
        (
            "tools/call",
            json!({"name": "drover_look", "arguments": look}),
            "Welcome to staging",
        ),
        (
            "tools/call",
            json!({"name": "drover_change", "arguments": change}),
            "pending",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
        .unwrap();
        until("it answers", || server.stdout().matches('\n').count() > id);
        assert!(
            server.stdout().lines().last().unwrap().contains(answer),
            "{}",
            server.stdout()
        );
        if id == 0 {
            writeln!(
                input,
                "{}",
                json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
            )
            .unwrap();
        }
    }
    reader.finish();
    assert!(host.read("/etc/motd").contains("Maintenance"));
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_offline_node_is_brought_back() {
    let mut reader = Reader::of("docs/guides/a-node-is-offline.md");
    let (site, _laptop) = start(&mut reader, "");
    let hosts = ["web-1", "web-2"].map(|name| server(&site, name, "env=prod"));
    reader.open_host("web-2", &hosts[1]);
    hosts[1].sh(&format!(
        "nft 'table inet mistake {{ chain out {{ type filter hook output priority 0; ip daddr \
         {RELAY_IP} drop; }}; }}'"
    ));
    site.fleet.await_node("web-2", "state", "offline");
    reader.finish();
    hosts[1].sh("test -e /srv/repaired");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_uncertain_outcome_is_settled() {
    let mut reader = Reader::of("docs/guides/an-outcome-is-uncertain.md");
    let (site, _laptop) = start(&mut reader, "");
    let hosts = ["db-1", "db-2"].map(|name| server(&site, name, "env=prod"));
    reader.read_until("Read what is known");
    let job = reader.real("j_4x9k2m7qv1tb");
    until("both have begun", || {
        let has_begun = |host: &Host| host.try_sh("test -e /srv/part-1").code == 0;
        hosts.iter().all(has_begun)
            && site.fleet.job(&job).outcomes() == "db-1:running db-2:running"
    });
    hosts[0].sh("touch /srv/go");
    hosts[1].reset();
    reader.finish();
}
