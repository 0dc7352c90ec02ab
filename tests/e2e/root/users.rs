//! Commands that run as another user.

use std::fs;

use super::rig::{Host, Machine, Site};
use crate::harness::{Process, binary};

/// A machine with the user `app`, whose home is [`home`].
fn machine_with_users(site: &Site) -> Machine {
    let machine = site.machine();
    let home = home(&machine);
    machine.cover(
        "/etc/passwd",
        &format!("root:x:0:0::/root:/bin/sh\napp:x:4000:4001::{home}:/bin/false\n"),
    );
    machine.cover(
        "/etc/group",
        "root:x:0:\napp:x:4001:\nlogs:x:4002:app\nwheel:x:4003:root\n",
    );
    machine.sh(&format!(
        "chmod 755 '{}'; install -d -o app '{home}'",
        machine.path("").display()
    ));
    machine
}

fn home(machine: &Machine) -> String {
    machine.path("app").display().to_string()
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn another_user_gets_its_own_ids_groups_and_home_and_nothing_of_the_agent_s() {
    let site = Site::start();
    let server = machine_with_users(&site);
    let in_wheel = [
        server.prefix(),
        vec!["setpriv".into(), "--groups=0,4003".into()],
    ]
    .concat();
    let mut agent = site.agent(&in_wheel, "web", &["--join", &site.fleet.invite(&[])]);
    let mut agent = Process::spawn(agent.env("SECRET", "root's"));
    agent.ready();
    let run = |args: &[&str]| {
        site.fleet
            .drover(&[&["run", "web"], args].concat())
            .exits(0)
            .stdout
    };

    // Real, effective, saved and filesystem ids: with root's in any, there would be a way back.
    let ids = "echo $(grep -E '^(Uid|Gid|Groups):' /proc/self/status) $SECRET";
    assert_eq!(
        run(&["--", ids]),
        "Uid: 0 0 0 0 Gid: 0 0 0 0 Groups: 0 4003 root's\n"
    );
    for user in ["app", "4000"] {
        let expected = "Uid: 4000 4000 4000 4000 Gid: 4001 4001 4001 4001 Groups: 4001 4002\n";
        assert_eq!(run(&["--user", user, "--", ids]), expected);
    }
    let environment = run(&["--user", "app", "--env", "GIVEN=1", "--", "env", "--"]);
    let mut names: Vec<_> = environment
        .lines()
        .map(|line| line.split_once('=').unwrap().0)
        .collect();
    names.sort_unstable();
    assert_eq!(
        names,
        [
            "DROVER_JOB",
            "DROVER_NODE",
            "GIVEN",
            "HOME",
            "LOGNAME",
            "PATH",
            "SHELL",
            "USER"
        ]
    );

    let script = site.fleet.path("script");
    fs::write(&script, "#!/bin/sh\necho $(id -un) $USER $HOME $PWD $1\n").unwrap();
    let shown = run(&[
        "--user",
        "app",
        "--script",
        script.to_str().unwrap(),
        "--",
        "given",
    ]);
    assert_eq!(shown, format!("app app {0} {0} given\n", home(&server)));
}

/// Scripts do this all the time, and it opens the pipe anew, with the user's own rights.
#[test]
#[ignore = "needs root; run ./tests/run"]
fn another_user_can_write_to_dev_stdout_and_dev_stderr() {
    let site = Site::start();
    let server = machine_with_users(&site);
    let _agent = site.join(&server, "web", &[]);
    let script = "echo out >/dev/stdout && echo err >/dev/stderr";
    let shown = site
        .fleet
        .drover(&["run", "web", "--user", "app", "--", script])
        .exits(0);
    assert_eq!(
        (shown.stdout.as_str(), shown.stderr.as_str()),
        ("out\n", "err\n")
    );

    let mut raw = site.fleet.cli(&[
        "run",
        "web",
        "--raw",
        "--user",
        "app",
        "--",
        "cat",
        "/dev/stdin",
    ]);
    assert_eq!(
        Process::feeding(&mut raw, "in\n").wait().exits(0).stdout,
        "in\n"
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_agent_without_root_says_that_it_cannot_switch() {
    let site = Site::start();
    let server = machine_with_users(&site);
    // The build's folder may be closed to other users.
    let (home, copy) = (home(&server), server.path("drover-agent"));
    server.sh(&format!(
        "install '{}' '{}'",
        binary("drover-agent").display(),
        copy.display()
    ));
    let mut agent = server.command(&["setpriv", "--reuid=app", "--regid=app", "--init-groups"]);
    agent.arg(copy).args([
        "--json",
        "--home",
        &home,
        "--name",
        "web",
        "--join",
        &site.fleet.invite(&[]),
    ]);
    let mut agent = Process::spawn(&mut agent);
    agent.ready();

    let result = site
        .fleet
        .run("web", &["--user", "root"], "echo ran")
        .exits(1)
        .says("runs as root")
        .result();
    assert!(
        result["error"]["code"] == "cannot_switch_user" && result["stdout"] == "",
        "{result}"
    );
    assert_eq!(
        site.fleet
            .run("web", &["--user", "app"], "id -u")
            .exits(0)
            .result()["stdout"],
        "4000\n"
    );
}

/// A directory with the user `dora`, who is in the group `crew`, as is the local user `daemon`.
const DIRECTORY: &str = r#"
    systemctl stop slapd; install -d /srv/ldap
    printf '%s\n' 'include /etc/ldap/schema/core.schema' 'include /etc/ldap/schema/cosine.schema' \
        'include /etc/ldap/schema/nis.schema' 'modulepath /usr/lib/ldap' 'moduleload back_mdb' \
        'database mdb' 'suffix o=story' 'directory /srv/ldap' >/srv/slapd.conf
    printf '%s\n' 'dn: o=story' 'objectClass: organization' 'o: story' '' \
        'dn: uid=dora,o=story' 'objectClass: account' 'objectClass: posixAccount' 'uid: dora' 'cn: Dora' \
        'uidNumber: 7000' 'gidNumber: 7001' 'homeDirectory: /srv/dora' 'loginShell: /bin/sh' '' \
        'dn: cn=crew,o=story' 'objectClass: posixGroup' 'cn: crew' 'gidNumber: 7002' 'memberUid: dora' \
        'memberUid: daemon' | slapadd -f /srv/slapd.conf
    systemd-run --service-type=forking slapd -f /srv/slapd.conf -h ldap://127.0.0.1
    printf '%s\n' 'uid nslcd' 'gid nslcd' 'uri ldap://127.0.0.1' 'base o=story' >/etc/nslcd.conf
    sed -i -E 's/^(passwd|group):.*/\1: files ldap/' /etc/nsswitch.conf
    systemctl restart nslcd; install -d -o 7000 -g 7002 /srv/dora
"#;

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_service_finds_users_in_ldap_and_gives_a_plans_scripts_the_environment_of_a_command() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let fleet = &site.fleet;
    host.install("slapd libnss-ldapd");
    host.sh(DIRECTORY);
    crate::harness::until("the directory answers", || {
        host.try_sh("id dora").stdout.contains("crew")
    });
    for user in ["dora", "7000", "daemon"] {
        let ran = fleet.run("web", &["--user", user], "id").exits(0);
        assert_eq!(
            ran.result()["stdout"],
            host.sh(&format!("id {user}")).stdout
        );
    }
    assert_eq!(
        fleet.run("web", &["--user", "nora"], "id").verdict(),
        "failed:no_such_user"
    );
    fs::write(fleet.path("note"), "text").unwrap();
    fleet
        .drover(&[
            "cp",
            "--user",
            "dora",
            fleet.path("note").to_str().unwrap(),
            "web:",
        ])
        .exits(0);
    assert_eq!(host.sh("stat -c %U /srv/dora/note").stdout, "dora\n");
    fleet
        .drover(&["look", "web", "folder", "/srv"])
        .exits(0)
        .says("dora:crew");
    fleet
        .change(&[
            "file",
            "web",
            "write",
            "/srv/rota",
            "--content",
            "x",
            "--owner",
            "dora",
            "--group",
            "crew",
        ])
        .exits(0);
    assert_eq!(host.sh("stat -c %u:%g /srv/rota").stdout, "7000:7002\n");

    let record = |name: &str| format!("(id; env | grep -v ^DROVER_JOB= | sort) >/tmp/{name}");
    fleet.run("web", &["--cwd", "/"], &record("run")).exits(0);
    fleet
        .run("web", &["--cwd", "/", "--user", "dora"], &record("run-as"))
        .exits(0);
    let plan =
        serde_json::json!([{"run": record("step")}, {"run": record("step-as"), "user": "dora"}]);
    fleet
        .change(&[
            "apply",
            "web",
            &fleet.plan(&plan.to_string()),
            "--check",
            &record("check"),
        ])
        .exits(0);
    assert!(
        host.read("/tmp/run").contains("HOME=/root\n")
            && host.read("/tmp/run-as").contains("HOME=/srv/dora\n")
    );
    for (free, planned) in [("run", "step"), ("run", "check"), ("run-as", "step-as")] {
        assert_eq!(
            host.read(&format!("/tmp/{planned}")),
            host.read(&format!("/tmp/{free}")),
            "{planned}"
        );
    }
}
