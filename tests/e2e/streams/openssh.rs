//! The real ssh, scp and rsync, with Drover as their ProxyCommand.

use std::{fs, net::TcpStream};

use super::noise;
use crate::harness::{Fleet, Output, Process, binary, command, own_address, until};

fn sh(fleet: &Fleet, script: &str) -> Output {
    let mut sh = command("sh");
    Process::spawn(
        sh.args(["-ec", script])
            .current_dir(fleet.path(""))
            .env("DROVER_HOME", fleet.path("home")),
    )
    .wait()
}

/// Starts a server of the test's own, and writes `ssh.conf`, by which it is reached through a node.
fn start_sshd(fleet: &Fleet) -> Process {
    let sshd = binary("drover")
        .ancestors()
        .nth(2)
        .unwrap()
        .join("servers/sshd");
    assert!(
        sshd.exists(),
        "this test needs {}; run ./tests/run",
        sshd.display()
    );
    let (address, dir) = (own_address(), fleet.path("").display().to_string());
    sh(fleet, "ssh-keygen -q -t ed25519 -N '' -f key").exits(0);
    let server = format!(
        "ListenAddress {address}\nHostKey {dir}key\nAuthorizedKeysFile {dir}key.pub\nSetEnv \
         HOME={dir}\nStrictModes no\nPidFile none\nPasswordAuthentication no\nSubsystem sftp \
         internal-sftp\n"
    );
    let client = format!(
        "ProxyCommand {} forward %h --stdio {address}\nIdentityFile {dir}key\nBatchMode \
         yes\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n",
        binary("drover").display()
    );
    fs::write(fleet.path("sshd.conf"), server)
        .and_then(|()| fs::write(fleet.path("ssh.conf"), client))
        .unwrap();
    // As root it wants a folder and a user of its own, which it gets in a private mount namespace.
    let private =
        "mount -t tmpfs none /run; mkdir /run/sshd; mount --bind passwd /etc/passwd; exec \"$@\"";
    let mut server = command("env");
    if nix::unistd::geteuid().is_root() {
        sh(
            fleet,
            "{ cat /etc/passwd; echo sshd:x:65533:65534::/run/sshd:/usr/sbin/nologin; } >passwd",
        )
        .exits(0);
        server.args(["unshare", "--mount", "sh", "-ec", private, "sh"]);
    }
    let mut server = Process::spawn(
        server
            .arg(sshd)
            .args(["-D", "-e", "-f", &format!("{dir}sshd.conf")])
            .current_dir(&dir),
    );
    until("sshd listens", || {
        TcpStream::connect(address).is_ok() || !server.is_running()
    });
    server
}

#[test]
#[ignore = "needs ssh, sshd and rsync; run ./tests/run"]
fn ssh_scp_and_rsync_work_through_a_node_and_leave_no_job_running() {
    let fleet = Fleet::start();
    let (_agent, _sshd) = (fleet.join("web", &[]), start_sshd(&fleet));
    let answer = sh(
        &fleet,
        "echo hello | ssh -F ssh.conf web 'tr a-z A-Z; exit 9'",
    )
    .exits(9);
    assert_eq!(
        (answer.stdout.as_str(), answer.stderr.as_str()),
        ("HELLO\n", "")
    );

    fs::create_dir_all(fleet.path("site/deep"))
        .and_then(|()| fs::write(fleet.path("site/deep/data"), noise(6 << 20)))
        .unwrap();
    sh(
        &fleet,
        "scp -F ssh.conf site/deep/data web:$PWD/up; scp -F ssh.conf web:$PWD/up down; cmp \
         site/deep/data down",
    )
    .exits(0);
    sh(
        &fleet,
        "rsync -a -e 'ssh -F ssh.conf' site/ web:$PWD/mirror; diff -r site mirror",
    )
    .exits(0);
    let has_succeeded = |job: &serde_json::Value| job["outcomes"]["succeeded"] == 1;
    until("all four have ended well", || {
        fleet.drover(&["--json", "jobs"]).json()["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|job| has_succeeded(job))
            .count()
            == 4
    });
}
