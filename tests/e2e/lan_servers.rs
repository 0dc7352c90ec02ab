//! Servers that a paired laptop reaches with no relay. On loopback, where nothing is announced.

use std::{fs, ops::Deref};

use crate::harness::{Fleet, Output, Process, eventually, own_address, until};

struct Office {
    fleet: Fleet,
}

struct Server {
    name: &'static str,
    address: String,
    agent: Process,
}

impl Office {
    fn start() -> Self {
        let fleet = Fleet::start();
        fleet
            .login("laptop", &fleet.url(), crate::harness::PASSWORD)
            .exits(0);
        Self { fleet }
    }

    fn serve(&self, name: &'static str, address: &str, flags: &[&str]) -> Server {
        let (ip, port) = address.split_once(':').unwrap();
        let agent = self.start_agent(
            name,
            &[
                &["--lan", "--lan-address", ip, "--port", port, "--name", name],
                flags,
            ]
            .concat(),
        );
        Server {
            name,
            address: address.to_owned(),
            agent,
        }
    }

    fn join(&self, name: &'static str, flags: &[&str]) -> Server {
        self.serve(
            name,
            &own_address().to_string(),
            &[&["--join", &self.invite(&[])], flags].concat(),
        )
    }

    /// Returns the code that it shows.
    fn ask(&self, home: &str, server: &Server) -> (Process, String) {
        let asking = Process::spawn(&mut self.cli_in(home, &["pair", &server.address]));
        let code = eventually("it shows a code", || {
            Some(asking.stderr().split_once("always ")?.1.trim().to_owned())
        });
        (asking, code)
    }

    fn pair(&self, server: &Server, scope: &str) {
        let (mut asking, code) = self.ask("laptop", server);
        self.owner(server, &["pairing", scope, &code.to_uppercase()])
            .exits(0);
        asking.wait().exits(0);
    }

    #[track_caller]
    fn owner(&self, server: &Server, args: &[&str]) -> Output {
        Process::spawn(self.program(&[], "drover-agent", server.name).args(args)).wait()
    }

    #[track_caller]
    fn laptop(&self, line: &str) -> Output {
        let mut command = self.cli_in("laptop", &["--json"]);
        Process::spawn(
            command
                .args(shlex::split(line).unwrap())
                .env("DROVER_TRANSPORT", "tcp"),
        )
        .wait()
    }

    fn await_link(&self, name: &str, state: &str) {
        let line = format!("nodes {name} --via lan");
        until(&format!("{name} is {state}"), || {
            self.laptop(&line).json()["nodes"][0]["state"] == state
        });
    }

    fn audited(&self) -> Vec<String> {
        let entries = self
            .drover(&[
                "--json",
                "audit",
                "--action",
                "lan_pair,lan_job,lan_job_end,lan_unpair",
            ])
            .json();
        let line = |it: &serde_json::Value| {
            ["nodes", "action", "detail"]
                .map(|key| it[key].as_str().unwrap())
                .join(" ")
        };
        entries["entries"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }
}

impl Deref for Office {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

#[test]
fn with_the_relay_down_the_same_jobs_run_and_the_audit_log_gets_them_later() {
    let mut office = Office::start();
    let (mut web, db) = (office.join("web", &[]), office.join("db", &[]));
    [&web, &db]
        .into_iter()
        .for_each(|server| office.pair(server, "always"));
    assert!(office.laptop("run web -- true").exits(0).json()["via"].is_null());
    office.fleet.relay.stop();

    let ran = office
        .laptop("run web,db -- 'echo $DROVER_NODE; exit 3'")
        .exits(1);
    assert_eq!(
        (ran.outcomes().as_str(), &ran.json()["via"]),
        ("db:failed web:failed", &"lan".into())
    );
    office.laptop("run all -- true").exits(5).says("--via lan");
    fs::write(office.path("new"), "text").unwrap();
    let path = office.path("{{node}}.conf").display().to_string();
    let change = office
        .laptop(&format!("file all write {path} --from new --yes --via lan"))
        .exits(0)
        .job();
    assert_eq!(
        [office.read("web.conf"), office.read("db.conf")],
        ["text", "text"]
    );
    office
        .laptop(&format!("job {change} --undo --yes --via lan"))
        .exits(0);
    office
        .laptop(&format!("cp web:{} copy", office.path("new").display()))
        .exits(0);
    assert_eq!([office.read("web.conf"), office.read("copy")], ["", "text"]);

    web.agent.kill();
    let _web = office.serve("web", &web.address, &[]);
    office.fleet.start_relay();
    until("all of it is audited", || {
        office.audited().len() == 2 + 2 * (2 + 4 + 4 + 1)
    });
    let lines = office.audited();
    for expected in [
        "web lan_job run echo $DROVER_NODE",
        "db lan_job_end failed",
        "db lan_job apply: write",
        "web lan_job download-files",
    ] {
        assert!(
            lines.iter().any(|line| line.starts_with(expected)),
            "{expected} in {lines:#?}"
        );
    }
    office.drover(&["audit", "--verify"]).exits(0);
}

#[test]
fn a_result_is_kept_for_its_laptop_through_a_crash_and_the_relay_s_return() {
    let office = Office::start();
    let mut web = office.join("web", &[]);
    office.pair(&web, "always");
    let job = office
        .laptop(&format!(
            "run web --via lan --detach -- 'echo >> ran; {}; echo done'",
            office.gate()
        ))
        .job();
    office.await_line("ran");
    web.agent.kill();
    office.open_gate();
    // Without --lan only the relay is linked, and it must not take the result.
    let mut agent = office.start_agent("web", &[]);
    until("its end is audited", || {
        office
            .audited()
            .iter()
            .any(|line| line.contains("lan_job_end succeeded"))
    });
    agent.stop();
    let _web = office.serve("web", &web.address, &[]);
    office.await_link("web", "ready");
    assert_eq!(
        office
            .laptop(&format!("job {job} --wait --via lan"))
            .exits(0)
            .result()["stdout"],
        "done\n"
    );
    assert_eq!(office.read("ran"), "\n");
}

#[test]
fn nobody_gets_in_without_the_owner_and_the_node_has_the_last_word() {
    let office = Office::start();
    let mut web = office.serve(
        "web",
        &own_address().to_string(),
        &["--access", "read-only"],
    );
    office
        .laptop("look web system --via lan")
        .exits(3)
        .says("drover pair");
    let (mut asking, code) = office.ask("stranger", &web);
    assert!(
        !office
            .owner(&web, &["pairing"])
            .says("is asking")
            .stdout
            .contains(&code)
    );
    office
        .owner(&web, &["pairing", "always"])
        .exits(2)
        .says("code");
    office
        .owner(&web, &["pairing", "always", "0000-0000-0000-0000"])
        .exits(3);
    office.owner(&web, &["pairing", "no"]).exits(0);
    asking.wait().exits(4);

    office.pair(&web, "once");
    office.laptop("look web system --via lan").exits(0);
    assert_eq!(
        office.laptop("run web --via lan -- true").verdict(),
        "refused:read_only"
    );
    office.owner(&web, &["pause"]).exits(0);
    assert_eq!(
        office.laptop("look web system --via lan").verdict(),
        "refused:paused"
    );
    office.owner(&web, &["resume"]).exits(0);

    web.agent.stop();
    let web = office.serve("web", &web.address, &[]);
    until("it is told why", || {
        office
            .laptop("look web system --via lan")
            .exits(1)
            .stderr
            .contains("not paired")
    });
    office.pair(&web, "always");
    office.await_link("web", "ready");
    let id = office.owner(&web, &["--json", "pairing"]).json()["clients"][0]["id"].take();
    office
        .owner(&web, &["pairing", "revoke", id.as_str().unwrap()])
        .exits(0);
    office.await_link("web", "offline");
}

#[test]
fn a_job_never_goes_to_another_machine_or_under_a_stale_name() {
    let office = Office::start();
    let (mut web, db) = (office.join("web", &[]), office.join("db", &[]));
    [&web, &db]
        .into_iter()
        .for_each(|server| office.pair(server, "always"));
    office.await_link("db", "ready");
    office.drover(&["rename", "db", "old-db"]).exits(0);
    office.await_link("old-db", "ready");
    office.laptop("run db --via lan -- true").exits(3);

    web.agent.stop();
    fs::remove_dir_all(office.path("web")).unwrap();
    let other = office.serve("web", &web.address, &[]);
    until("it is told why", || {
        office
            .laptop("run web --via lan -- true")
            .exits(1)
            .stderr
            .contains("another machine")
    });
    office
        .laptop(&format!("pair {}", other.address))
        .exits(2)
        .says("--forget");
    office
        .laptop("pair web --forget")
        .exits(0)
        .says("\"told_device\":false");
    office.pair(&other, "always");
    office.laptop("run web --via lan -- true").exits(0);
}
