//! Packages and databases.

use super::rig::{AGENT, Host, INSTALL_TIMEOUT, Site};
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
    host.stock(
        "faulty",
        "1",
        "Depends: helper",
        "echo it cannot work; exit 1",
    );
    let versions = || ["tool", "helper"].map(|name| host.version_of(name));

    assert_eq!(
        package(&site, &["install", "t.ol"]).verdict(),
        "failed:package_refused"
    );
    assert_eq!(
        package(&site, &["install", "faulty"])
            .says("it cannot work")
            .verdict(),
        "failed:package_failed"
    );
    assert_eq!(
        package(&site, &["install", "tool", "--check", "false"])
            .says("+helper 1")
            .verdict(),
        "rolled_back:check_failed"
    );
    assert_eq!(
        (versions(), host.sh("dpkg --audit").stdout),
        (["", ""].map(String::from), String::new())
    );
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
        package(&site, &["upgrade", "tool", "--check", "false"])
            .says("this remains: the upgrade of tool")
            .verdict(),
        "failed:check_failed"
    );
    assert_eq!(package(&site, &["upgrade", "tool"]).verdict(), "unchanged");

    package(&site, &["install", "rival"]).exits(2).says("-tool");
    // Which the preview cannot show, since the first step decides what the second finds.
    host.stock("late", "1", "", "");
    host.stock("later", "1", "Conflicts: late", "");
    let hidden = site.fleet.change(&[
        "apply",
        "web",
        &site.fleet.plan("- package: late\n- package: later\n"),
    ]);
    assert_eq!(hidden.verdict(), "rolled_back:protected");

    host.sh("dpkg --remove tool");
    site.fleet
        .drover(&["drift", "web"])
        .says("package tool: installed → absent");
    site.fleet.change(&["drift", "web", "--put-back"]).exits(0);
    package(&site, &["remove", "helper:all"]).exits(2);
    assert_eq!(versions(), ["2", "1"]);
    package(&site, &["remove", "helper", "--allow-protected"])
        .exits(0)
        .says("-tool");
    assert_eq!(versions(), ["", ""]);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_held_package_lock_is_waited_for_but_not_for_ever() {
    let site = Site::start();
    let host = Host::node(&site, "web", "--package-lock-wait 10s", "");
    host.stock("tool", "1", "", "");
    host.stock(
        "slow",
        "1",
        "",
        "touch /run/holding; until [ -e /run/gate ]; do sleep 0.1; done",
    );
    host.sh(
        "systemd-run dpkg --install /srv/debs/slow_1.deb; until [ -e /run/holding ]; do sleep \
         0.1; done",
    );
    assert_eq!(
        package(&site, &["install", "tool"])
            .says("dpkg (process")
            .verdict(),
        "failed:package_locked"
    );

    let mut cli = site
        .fleet
        .spawn(&["package", "web", "install", "tool", "--yes"]);
    until("it says what it waits for", || {
        cli.stderr()
            .contains("waiting for the package lock, held by dpkg")
    });
    host.write("/run/gate", "");
    cli.wait().exits(0);
    assert_eq!(
        [host.version_of("slow"), host.version_of("tool")],
        ["1", "1"]
    );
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
        &format!(
            "cp {AGENT} {AGENT}.new; mv {AGENT}.new {AGENT}; systemctl restart drover-agent; \
             sleep 1"
        ),
    );
    assert_eq!(package(&site, &["upgrade", "agent"]).verdict(), "succeeded");
    assert_eq!(
        (host.version_of("agent"), host.sh("dpkg --audit").stdout),
        ("2".into(), String::new())
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_database_is_made_once_and_an_undo_drops_only_what_was_made() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let create = |flags: &[&str]| {
        site.fleet
            .change(&[&["database", "web", "create", "my_shop"], flags].concat())
    };
    assert_eq!(create(&[]).verdict(), "failed:no_database");
    host.install("mariadb-server");
    let sql = |query: &str| host.sh(&format!("mariadb -Ne \"{query}\"")).stdout;
    let present =
        || sql("SHOW DATABASES LIKE 'my%shop'; SELECT user FROM mysql.user WHERE user = 'my_shop'");

    sql("CREATE DATABASE my_shop");
    assert_eq!(
        create(&["--check", "false"]).verdict(),
        "rolled_back:check_failed"
    );
    assert_eq!(present(), "my_shop\n");
    sql("DROP DATABASE my_shop");

    Process::feeding(
        &mut site.fleet.cli(&["secret", "set", "odd", "--nodes", "web"]),
        "a'b\\c\"; -- é",
    )
    .wait()
    .exits(0);
    let made = create(&["--secret", "odd"])
        .exits(0)
        .says("IDENTIFIED BY '{{secret:odd}}'")
        .job();
    assert_eq!(create(&["--secret", "odd"]).verdict(), "unchanged");
    assert_eq!(
        create(&[]).says("another password").verdict(),
        "failed:database_refused"
    );
    assert_eq!(present(), "my_shop\nmy_shop\n");
    site.fleet
        .change(&["job", &made, "--undo"])
        .exits(2)
        .says("the loss of the database");
    site.fleet
        .change(&["job", &made, "--undo", "--allow-protected"])
        .exits(0);
    assert_eq!(present(), "");

    // What has been put to use since stays.
    let made = create(&[]).exits(0).job();
    sql(
        "CREATE TABLE my_shop.orders AS SELECT 7 AS id; GRANT SELECT ON other.* TO \
         my_shop@localhost",
    );
    let undone = site
        .fleet
        .change(&["job", &made, "--undo", "--allow-protected"])
        .exits(0);
    undone
        .says("kept: the database my_shop")
        .says("kept: the user my_shop@localhost");
    assert_eq!(
        sql("SELECT id FROM my_shop.orders") + &present(),
        "7\nmy_shop\nmy_shop\n"
    );

    let made = site
        .fleet
        .change(&["database", "web", "create", "two"])
        .exits(0)
        .job();
    site.fleet
        .change(&[
            "database", "web", "create", "two", "--user", "second", "--secret", "odd",
        ])
        .exits(0);
    site.fleet
        .change(&["job", &made, "--undo", "--allow-protected"])
        .exits(0)
        .says("another user has rights on it");
    assert_eq!(sql("SHOW DATABASES LIKE 'two'"), "two\n");

    sql("CREATE USER app@'%' IDENTIFIED BY 'its-own'");
    let shadowing = site
        .fleet
        .change(&["database", "web", "create", "news", "--user", "app"]);
    assert_eq!(
        shadowing.says("would take over").verdict(),
        "failed:database_refused"
    );
    host.sh("mariadb -uapp -pits-own -e ''");

    // An agent without root learns in the preview what it may not do.
    host.sh("useradd --create-home plain");
    let join = site.fleet.invite(&[]);
    host.sh(&format!(
        "systemd-run --uid=plain --setenv=DROVER_JOIN={join} {AGENT} --home /home/plain/.drover \
         --name plain"
    ));
    site.fleet.await_node("plain", "state", "ready");
    let preview = |args: &[&str]| site.fleet.drover(&[args, &["--dry-run"]].concat()).exits(1);
    preview(&["package", "plain", "install", "cron"]).says("does not run as root");
    preview(&["reboot", "plain"]).says("does not run as root");
    preview(&["database", "plain", "create", "blog"]).says("does not run as root");
    sql("GRANT SELECT ON *.* TO plain@localhost IDENTIFIED VIA unix_socket");
    preview(&["database", "plain", "create", "blog"])
        .says("plain@localhost, who may not make users");

    // A service has no HOME of its own, and the client finds root's password by that.
    sql("ALTER USER root@localhost IDENTIFIED BY 'roots-own'");
    preview(&["database", "web", "create", "blog"]).says("/root/.my.cnf");
    host.sh("printf '[client]\\npassword=roots-own\\n' >/root/.my.cnf");
    assert_eq!(
        site.fleet
            .change(&["database", "web", "create", "wiki"])
            .verdict(),
        "succeeded"
    );

    let configure = |name: &str, flags: &[&str]| {
        let path = format!("/etc/mysql/mariadb.conf.d/{name}");
        let content = "[mysqld]\nmax_connections=77\n# {{secret:key}}\n";
        let write = [
            "file",
            "web",
            "write",
            &path,
            "--content",
            content,
            "--generate",
            "key",
            "--restart",
            "mariadb",
        ];
        site.fleet.change(&[&write, flags].concat())
    };
    configure("99-a.cnf", &[])
        .exits(1)
        .says("the user mysql cannot read it");
    configure("99-a.conf", &["--mode", "0644"])
        .exits(1)
        .says("does not end in .cnf");
    configure("99-a.cnf", &["--group", "mysql", "--mode", "0640"]).exits(0);
    assert_eq!(
        host.sh("mariadb -proots-own -Ne 'SELECT @@max_connections'")
            .stdout,
        "77\n"
    );
    let earlier = [
        "file",
        "web",
        "write",
        "/etc/mysql/conf.d/a.cnf",
        "--content",
        "[server]\nmax-connections = 88\n",
    ];
    let earlier = site
        .fleet
        .change(&[&earlier[..], &["--restart", "mariadb"]].concat());
    earlier
        .exits(0)
        .says("99-a.cnf is read later and overrides max-connections");
    assert_eq!(
        host.sh("mariadb -proots-own -Ne 'SELECT @@max_connections'")
            .stdout,
        "77\n"
    );

    host.sh("systemctl stop mariadb; systemctl mask reboot.target");
    preview(&["database", "web", "create", "blog"]).says("its server does not run");
    preview(&["reboot", "web"]).says("reboot.target is masked");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn undoing_an_install_of_postgresql_and_haproxy_deletes_no_data() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let change = |args: &[&str]| {
        site.fleet
            .spawn(&[&["--json"], args, &["--yes", "--allow-protected"]].concat())
            .wait_for(INSTALL_TIMEOUT)
    };
    let assert_only_the_packages_went = || {
        for name in ["postgresql-15", "postgresql-common", "haproxy"] {
            assert_eq!(host.version_of(name), "");
        }
        host.sh("! pgrep -x 'postgres|haproxy'");
        host.sh(
            "grep -rq precious-row /var/lib/postgresql/15/main/base; grep -q precious \
             /etc/haproxy/haproxy.cfg",
        );
    };

    let install = change(&["package", "web", "install", "postgresql-15", "haproxy"])
        .exits(0)
        .job();
    host.sh(
        "cd /; runuser -u postgres -- psql -c \"CREATE TABLE t AS SELECT 'precious-row'::text\" \
         -c CHECKPOINT",
    );
    change(&[
        "file",
        "web",
        "append",
        "/etc/haproxy/haproxy.cfg",
        "--line",
        "# precious",
    ])
    .exits(0);
    list_packages_to_purge_as_the_first_release_did(&host, &install);
    let undone = change(&["job", &install, "--undo"]).exits(0);
    undone
        .says("/var/lib/postgresql")
        .says("/etc/haproxy")
        .says("user postgres");
    assert_only_the_packages_went();

    // Now the data and the configuration come from a backup, onto a host that knows nothing of the
    // packages.
    host.sh(
        "tar -cf /root/backup.tar -C / var/lib/postgresql etc/haproxy
        DEBIAN_FRONTEND=noninteractive dpkg --purge $(dpkg --list | awk '/^rc/ { print $2 }')
        tar -xf /root/backup.tar -C /",
    );
    let plan = site.fleet.plan(
        "- package: [postgresql-15, haproxy]\n- edit: /etc/hostname\n  old: absent\n  new: gone\n",
    );
    assert_eq!(
        change(&["apply", "web", &plan]).verdict(),
        "rolled_back:text_not_found"
    );
    assert_only_the_packages_went();
}

/// Its records have one inverse for an install, whose `fresh` names the packages that had no
/// configuration before.
fn list_packages_to_purge_as_the_first_release_did(host: &Host, job: &str) {
    let file = host
        .sh(&format!(
            "ls /var/lib/drover/server/changes/{job}.*/record.json"
        ))
        .stdout;
    let mut record: serde_json::Value = host.read(file.trim()).parse().unwrap();
    let mut inverses = record["inverses"].as_array_mut().unwrap().iter_mut();
    let removal = inverses
        .find_map(|inverse| inverse.pointer_mut("/way/back/packages"))
        .unwrap();
    removal["fresh"] = removal["names"].clone();
    host.write(file.trim(), &record.to_string());
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_upgrade_works_from_new_lists_and_names_what_it_leaves_out() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    // Unlike `stock`, this leaves the node's old lists in place, as a real mirror would.
    let publish = |name: &str, version: &str, control: &str| {
        host.sh(
            "rm -rf /root/lists; cp -a /var/lib/apt/lists /root/lists; cp /srv/debs/Packages \
             /root/Packages",
        );
        host.stock(name, version, control, "");
        host.sh(
            "cp -a /root/lists/. /var/lib/apt/lists; cp --remove-destination /root/Packages \
             /var/lib/apt/lists/*debs*_Packages",
        );
        // apt takes a list for current if it was written in the same second as its source.
        host.sh("touch -d '1 hour ago' /var/lib/apt/lists/*debs*_Packages");
    };
    for name in ["tool", "held", "needy", "rival", "extra"] {
        host.stock(name, "1", "", "");
    }
    package(&site, &["install", "tool", "held", "needy", "rival"]).exits(0);
    for (version, what) in [("2", "tool"), ("3", "--all")] {
        publish("tool", version, "");
        assert_eq!(package(&site, &["upgrade", what]).verdict(), "succeeded");
        assert_eq!(host.version_of("tool"), version);
    }

    // An install makes do with old lists while the mirror is away, and refreshes them once it is
    // back.
    publish("extra", "2", "");
    host.sh("echo 'deb [trusted=yes] file:/srv/mirror ./' >/etc/apt/sources.list.d/mirror.list");
    assert_eq!(
        package(&site, &["upgrade", "--all"])
            .says("/srv/mirror")
            .verdict(),
        "failed:refresh_failed"
    );
    let preview = || {
        site.fleet
            .drover(&["package", "web", "install", "extra", "--dry-run"])
            .exits(0)
    };
    preview().says("could not be refreshed");
    host.sh("mkdir /srv/mirror; cd /srv/mirror; cp ../debs/extra_2.deb .
        awk -v RS= -v ORS='\\n\\n' '/extra_2.deb/ { sub(/Version: 2/, \"Version: 3\"); print }' ../debs/Packages >Packages");
    assert!(
        !preview()
            .says("+extra 3")
            .stdout
            .contains("could not be refreshed")
    );

    publish("held", "2", "");
    publish("needy", "2", "Conflicts: rival");
    host.sh("apt-mark hold held");
    let shown = site
        .fleet
        .drover(&["package", "web", "upgrade", "--all", "--dry-run"])
        .exits(0);
    shown
        .says("held, and so not upgraded: held")
        .says("kept back by apt: needy");
    for action in ["upgrade", "remove"] {
        let refused = site
            .fleet
            .drover(&["--json", "package", "web", action, "held", "--dry-run"]);
        assert_eq!(
            refused.says("apt-mark unhold held").verdict(),
            "failed:package_refused"
        );
    }

    // A package that is half set up does not count as installed.
    host.sh("dpkg --unpack /srv/debs/extra_2.deb; rm /etc/apt/sources.list.d/mirror.list");
    assert_eq!(package(&site, &["install", "extra"]).verdict(), "succeeded");
    assert_eq!(host.version_of("extra"), "2");

    host.write("/var/lib/dpkg/updates/0001", "");
    site.fleet
        .drover(&["package", "web", "remove", "extra", "--dry-run"])
        .exits(1)
        .says("dpkg --configure -a");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn needrestart_restarts_nothing_and_its_list_is_reported() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("needrestart");
    // Ubuntu's needrestart restarts services without asking.
    host.write(
        "/etc/needrestart/conf.d/restart.conf",
        "$nrconf{restart} = 'a';\n",
    );
    host.write(
        "/etc/systemd/system/app.service",
        "[Service]\nExecStart=/usr/sbin/app 1000\n",
    );
    host.sh("cp /bin/sleep /usr/sbin/app; systemctl start app");
    let process = || host.sh("systemctl show --property=MainPID app").stdout;
    let before = process();

    host.stock(
        "repair",
        "1",
        "",
        "cp /bin/sleep /usr/sbin/app.new; mv /usr/sbin/app.new /usr/sbin/app",
    );
    site.fleet
        .drover(&["package", "web", "install", "repair", "--yes"])
        .exits(0)
        .says("restart them: app.service");
    assert_eq!(process(), before);

    // The same hook does restart it when apt is run by hand.
    host.stock("other", "1", "", "");
    host.install("other");
    assert_ne!(process(), before);
}
