//! What the relay keeps, and for how long.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use sqlx::{Connection, SqliteConnection};

use crate::harness::{Fleet, until};

#[tokio::main(flavor = "current_thread")]
async fn query(fleet: &Fleet, sql: &'static str) -> Vec<String> {
    let mut database =
        SqliteConnection::connect(fleet.path("home/relay/relay.db").to_str().unwrap())
            .await
            .unwrap();
    let rows = sqlx::query_scalar(sql)
        .fetch_all(&mut database)
        .await
        .unwrap();
    database.close().await.unwrap();
    rows
}

#[test]
fn jobs_nodes_and_the_audit_trail_outlive_the_relay() {
    let mut fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    fleet.drover(&["label", "web", "env=prod"]).exits(0);
    let before = fleet.run("env=prod", &[], "echo kept; exit 1").json();
    let job = before["job"].as_str().unwrap();
    fleet.relay.kill();
    fleet.start_relay();

    assert_eq!(
        fleet.drover(&["--json", "job", job]).exits(1).json(),
        before
    );
    let listed = &fleet.drover(&["--json", "jobs"]).json()["jobs"][0];
    assert_eq!(
        [&listed["job"], &listed["operator"], &listed["outcomes"]],
        [&json!(job), &json!("owner"), &json!({"failed": 1})]
    );
    fleet.run("env=prod", &[], "true").exits(0);
    let trail = query(
        &fleet,
        "SELECT actor || ' ' || action FROM audit WHERE action <> 'sign_in' ORDER BY id",
    );
    assert_eq!(
        trail,
        [
            "relay vault",
            "owner invite",
            "owner enrol",
            "owner label",
            "owner job",
            "owner job_end",
            "owner job",
            "owner job_end"
        ]
    );
    fleet
        .drover(&["job", "j_000000000000"])
        .exits(3)
        .says("drover jobs");
}

#[test]
fn finished_jobs_go_after_their_time_and_unfinished_ones_stay() {
    let fleet = Fleet::start_with(&["relay", "--keep-history", "2s"]);
    let _agent = fleet.join("web", &[]);
    let running = fleet.detach("web", &[], &fleet.gate());
    let finished = fleet.detach("web", &[], "true");
    until("the finished job is let go", || {
        fleet.drover(&["job", &finished]).code == 3
    });
    assert_eq!(query(&fleet, "SELECT job FROM attempts"), [running]);
}

#[test]
fn the_oldest_jobs_go_when_results_outgrow_their_space() {
    let mut fleet = Fleet::start_with(&["relay", "--keep-history-mib", "1"]);
    let _agent = fleet.join("web", &[]);
    let jobs: Vec<_> = (0..6)
        .map(|_| {
            fleet
                .run("web", &[], "head -c 250000 /dev/zero")
                .exits(0)
                .json()["job"]
                .clone()
        })
        .collect();
    fleet.relay.stop();
    fleet.start_relay();
    until("the oldest two are let go", || {
        json!(query(&fleet, "SELECT id FROM jobs ORDER BY created_ms")) == json!(jobs[2..])
    });
}

#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    let mut fleet = Fleet::start();
    fleet.relay.stop();
    query(
        &fleet,
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
         VALUES (9999, '', 1, x'00', 0)",
    );
    let before = std::fs::read(fleet.path("home/relay/relay.db")).unwrap();
    fleet
        .drover(&["relay", "--listen", "127.0.0.1:0"])
        .exits(1)
        .says("newer version");
    assert!(std::fs::read(fleet.path("home/relay/relay.db")).unwrap() == before);
}

#[test]
fn only_their_owner_can_read_the_homes() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    fleet.run("web", &[], "true").exits(0);
    let (mut paths, mut checked) = (vec![fleet.path("home"), fleet.path("web")], 0);
    while let Some(path) = paths.pop() {
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{}",
            path.display()
        );
        paths.extend(
            path.read_dir()
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path()),
        );
        checked += 1;
    }
    assert!(checked > 12);
}
