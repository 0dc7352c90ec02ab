//! Shells, copies and forwards. `tests/run` puts OpenSSH's server at `servers/sshd` in cargo's
//! target folder.

mod copies;
mod forwards;
mod openssh;
mod root;
mod shells;

use crate::harness::{Fleet, eventually};

/// The details of a job's audit entries of one kind, once there are any.
fn audited(fleet: &Fleet, action: &str, job: &str) -> Vec<String> {
    let read = || {
        fleet.query(
            "SELECT detail FROM audit WHERE action = $1 AND subject = $2 ORDER BY id",
            &[action, job],
        )
    };
    eventually(&format!("{action} is audited"), || {
        Some(read()).filter(|details| !details.is_empty())
    })
}

/// Waits for there to be one.
fn latest_job(fleet: &Fleet) -> String {
    eventually("there is a job", || {
        Some(
            fleet.drover(&["--json", "jobs"]).json()["jobs"][0]["job"]
                .as_str()?
                .to_owned(),
        )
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
