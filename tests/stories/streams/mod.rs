//! Shells, copies and forwards. `tests/run` puts OpenSSH's server at `servers/sshd` in cargo's target folder.

mod copies;
mod forwards;
mod openssh;
mod root;
mod shells;
mod terminal;

use sqlx::{Connection, SqliteConnection};

pub use terminal::Terminal;

use crate::harness::{Fleet, eventually};

#[tokio::main(flavor = "current_thread")]
async fn query(fleet: &Fleet, sql: &'static str, values: &[&str]) -> Vec<String> {
    let url = format!("sqlite:{}?mode=ro", fleet.path("home/relay/relay.db").display());
    let select = values.iter().fold(sqlx::query_scalar(sql), |select, value| select.bind(value));
    select.fetch_all(&mut SqliteConnection::connect(&url).await.unwrap()).await.unwrap()
}

/// The details of a job's audit entries of one kind, once there are any.
fn audited(fleet: &Fleet, action: &str, job: &str) -> Vec<String> {
    let read =
        || query(fleet, "SELECT detail FROM audit WHERE action = $1 AND subject = $2 ORDER BY id", &[action, job]);
    eventually(&format!("{action} is audited"), || Some(read()).filter(|details| !details.is_empty()))
}

/// Waits for there to be one.
fn latest_job(fleet: &Fleet) -> String {
    eventually("there is a job", || {
        Some(fleet.drover(&["--json", "jobs"]).json()["jobs"][0]["job"].as_str()?.to_owned())
    })
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn sha256(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(&drover_proto::ids::sha256(bytes))
}
