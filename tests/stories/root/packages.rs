//! Packages and databases.

use super::rig::{AGENT, Host, Site};
use crate::harness::{Output, Process, until};

fn package(site: &Site, args: &[&str]) -> Output {
    site.fleet.change(&[&["package", "web"], args].concat())
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn packages_are_installed_upgraded_and_removed_and_removals_are_protected() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.stock("helper", "1", "", "");
    host.stock("tool", "1", "Depends: helper", "");
    host.stock("rival", "1", "Conflicts: tool", "");
    host.stock("faulty", "1", "Depends: helper", "echo it cannot work; exit 1");
    let versions = || ["tool", "helper"].map(|name| host.version_of(name));

    assert_eq!(package(&site, &["install", "t.ol"]).verdict(), "failed:package_refused");
    assert_eq!(package(&site, &["install", "faulty"]).says("it cannot work").verdict(), "failed:package_failed");
    assert_eq!(
        package(&site, &["install", "tool", "--check", "false"]).says("+helper 1").verdict(),
        "rolled_back:check_failed"
    );
    assert_eq!((versions(), host.sh("dpkg --audit").stdout), (["", ""].map(String::from), String::new()));
    for verdict in ["succeeded", "unchanged"] {
        assert_eq!(package(&site, &["install", "tool"]).verdict(), verdict);
    }
    host.stock("tool", "2", "Depends: helper", "");
    assert_eq!(package(&site, &["install", "tool"]).verdict(), "unchanged");
    site.fleet
        .drover(&["package", "web", "upgrade", "--all", "--dry-run"])
        .exits(0)
        .says("~tool 1 → 2")
        .says("cannot be undone: the upgrade of tool");
    assert_eq!(
        package(&site, &["upgrade", "tool", "--check", "false"]).says("this remains: the upgrade of tool").verdict(),
        "failed:check_failed"
    );
    assert_eq!(package(&site, &["upgrade", "tool"]).verdict(), "unchanged");

    package(&site, &["install", "rival"]).exits(2).says("-tool");
    // Which the preview cannot show, since the first step decides what the second finds.
    host.stock("late", "1", "", "");
    host.stock("later", "1", "Conflicts: late", "");
    let hidden = site.fleet.change(&["apply", "web", &site.fleet.plan("- package: late\n- package: later\n")]);
    assert_eq!(hidden.verdict(), "rolled_back:protected");

    host.sh("dpkg --remove tool");
    site.fleet.drover(&["drift", "web"]).says("package tool: installed → absent");
    site.fleet.change(&["drift", "web", "--put-back"]).exits(0);
    package(&site, &["remove", "helper:all"]).exits(2);
    assert_eq!(versions(), ["2", "1"]);
    package(&site, &["remove", "helper", "--allow-protected"]).exits(0).says("-tool");
    assert_eq!(versions(), ["", ""]);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_held_package_lock_is_waited_for_but_not_for_ever() {
    let site = Site::start();
    let host = Host::node(&site, "web", "--package-lock-wait 10s", "");
    host.stock("tool", "1", "", "");
    host.stock("slow", "1", "", "touch /run/holding; until [ -e /run/gate ]; do sleep 0.1; done");
    host.sh("systemd-run dpkg --install /srv/debs/slow_1.deb; until [ -e /run/holding ]; do sleep 0.1; done");
    assert_eq!(package(&site, &["install", "tool"]).says("dpkg (process").verdict(), "failed:package_locked");

    let mut cli = site.fleet.spawn(&["package", "web", "install", "tool", "--yes"]);
    until("it says what it waits for", || cli.stderr().contains("waiting for the package lock, held by dpkg"));
    host.write("/run/gate", "");
    cli.wait().exits(0);
    assert_eq!([host.version_of("slow"), host.version_of("tool")], ["1", "1"]);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_upgrade_that_restarts_the_agent_runs_to_its_end() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.stock("agent", "1", "", "");
    package(&site, &["install", "agent"]).exits(0);
    host.stock(
        "agent",
        "2",
        "",
        &format!("cp {AGENT} {AGENT}.new; mv {AGENT}.new {AGENT}; systemctl restart drover-agent; sleep 1"),
    );
    assert_eq!(package(&site, &["upgrade", "agent"]).verdict(), "succeeded");
    assert_eq!((host.version_of("agent"), host.sh("dpkg --audit").stdout), ("2".into(), String::new()));
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_database_is_made_once_and_an_undo_drops_only_what_was_made() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let create = |flags: &[&str]| site.fleet.change(&[&["database", "web", "create", "my_shop"], flags].concat());
    assert_eq!(create(&[]).verdict(), "failed:no_database");
    host.install("mariadb-server");
    let sql = |query: &str| host.sh(&format!("mariadb -Ne \"{query}\"")).stdout;
    let present = || sql("SHOW DATABASES LIKE 'my%shop'; SELECT user FROM mysql.user WHERE user = 'my_shop'");

    sql("CREATE DATABASE my_shop");
    assert_eq!(create(&["--check", "false"]).verdict(), "rolled_back:check_failed");
    assert_eq!(present(), "my_shop\n");
    sql("DROP DATABASE my_shop");

    Process::feeding(&mut site.fleet.cli(&["secret", "set", "odd", "--nodes", "web"]), "a'b\\c\"; -- é")
        .wait()
        .exits(0);
    let made = create(&["--secret", "odd"]).exits(0).says("IDENTIFIED BY '{{secret:odd}}'").job();
    assert_eq!(create(&["--secret", "odd"]).verdict(), "unchanged");
    assert_eq!(create(&[]).says("another password").verdict(), "failed:database_refused");
    assert_eq!(present(), "my_shop\nmy_shop\n");
    site.fleet.change(&["job", &made, "--undo"]).exits(2).says("the loss of the database");
    site.fleet.change(&["job", &made, "--undo", "--allow-protected"]).exits(0);
    assert_eq!(present(), "");
}
