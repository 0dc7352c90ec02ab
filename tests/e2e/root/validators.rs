//! A change that a real server would reject, or pass over in silence, does not succeed.

use super::rig::{Host, Site};
use crate::harness::{Output, until};

fn file(site: &Site, args: &[&str]) -> Output {
    site.fleet
        .change(&[&["file", "web"], args, &["--allow-protected"]].concat())
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_change_that_takes_postgresql_down_or_that_it_cannot_load_is_undone() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("postgresql");
    let folder = host
        .sh("dirname /etc/postgresql/*/main/postgresql.conf")
        .stdout;
    let [settings, rules] =
        ["postgresql.conf", "pg_hba.conf"].map(|name| format!("{}/{name}", folder.trim()));
    let member = format!(
        "postgresql@{}-main.service",
        folder.split('/').nth(3).unwrap()
    );
    let ask = |sql: &str| {
        host.try_sh(&format!("cd /; runuser -u postgres -- psql -Atc '{sql}'"))
            .stdout
    };
    let service = |action: &str, flags: &[&str]| {
        site.fleet
            .change(&[&["service", "web", action, "postgresql"], flags].concat())
    };
    let before = [host.read(&settings), host.read(&rules)];

    for (path, line, flags, verdict, words) in [
        (
            &settings,
            "shared_buffers = banana",
            "--restart postgresql",
            "validation_failed",
            "banana",
        ),
        (
            &settings,
            "shared_buffers = banana",
            "--restart postgresql --validate none",
            "service_failed",
            &member,
        ),
        (
            &settings,
            "shared_preload_libraries = 'pg_stat_statement'",
            "--reload postgresql",
            "validation_failed",
            "is not installed",
        ),
        (
            &rules,
            "garbage here",
            "--reload postgresql",
            "validation_failed",
            "invalid connection type",
        ),
        (
            &rules,
            "garbage here",
            "--reload postgresql --validate none",
            "validation_failed",
            "was not reloaded",
        ),
    ] {
        let args: Vec<&str> = ["append", path, "--line", line]
            .into_iter()
            .chain(flags.split(' '))
            .collect();
        assert_eq!(
            file(&site, &args).says(words).verdict(),
            format!("rolled_back:{verdict}"),
            "{flags}"
        );
        assert_eq!([host.read(&settings), host.read(&rules)], before);
        assert_eq!(ask("SELECT 1"), "1\n");
    }

    // Putting a file back has the server load it again.
    file(
        &site,
        &[
            "append",
            &settings,
            "--line",
            "work_mem = 7MB",
            "--reload",
            "postgresql",
        ],
    )
    .exits(0);
    assert_eq!(ask("SHOW work_mem"), "7MB\n");
    host.sh(&format!(
        "sed -i s/7MB/9MB/ {settings}; systemctl reload postgresql"
    ));
    until("the drifted setting is loaded", || {
        ask("SHOW work_mem") == "9MB\n"
    });
    site.fleet
        .change(&["drift", "web", "--put-back"])
        .exits(0)
        .says("reload postgresql.service");
    assert_eq!(ask("SHOW work_mem"), "7MB\n");

    // A setting that is not in force after the reload is named.
    let append = |line: &str| {
        file(
            &site,
            &[
                "append",
                &settings,
                "--line",
                line,
                "--reload",
                "postgresql",
            ],
        )
    };
    append("max_connections = 150")
        .exits(0)
        .says("max_connections")
        .says("is not in force until");
    ask("ALTER SYSTEM SET temp_buffers = 2048");
    append("temp_buffers = 4096")
        .exits(0)
        .says("ALTER SYSTEM overrides temp_buffers");
    host.sh(&format!(
        "echo \"lock_timeout = '5s'\" >{}/conf.d/tuning.conf",
        folder.trim()
    ));
    let above_the_drop_ins = [
        "edit",
        &settings,
        "--old",
        "#lock_timeout = 0",
        "--new",
        "lock_timeout = 1s",
        "--reload",
        "postgresql",
    ];
    file(&site, &above_the_drop_ins)
        .exits(0)
        .says("conf.d/tuning.conf is read later and overrides lock_timeout");
    assert_eq!(ask("SHOW lock_timeout"), "5s\n");
    assert!(
        !append("lock_timeout = 9s")
            .exits(0)
            .stdout
            .contains("overrides")
    );
    assert_eq!(ask("SHOW lock_timeout"), "9s\n");
    let unloaded = file(&site, &["append", &settings, "--line", "work_mem = 8MB"]).exits(0);
    assert!(
        !unloaded
            .says(&format!("No step of this change reloads {member}"))
            .stdout
            .contains("overrides")
    );
    host.sh("echo nonsense >/etc/bad.pem; chmod 644 /etc/bad.pem");
    let missing =
        append("ssl = on\nssl_cert_file = '/etc/absent.pem'").says("cannot read /etc/absent.pem");
    assert_eq!(missing.verdict(), "rolled_back:validation_failed");
    let unusable = append("ssl = on\nssl_cert_file = '/etc/bad.pem'")
        .says("SSL configuration was not reloaded");
    assert_eq!(unusable.verdict(), "rolled_back:service_failed");

    // The umbrella unit stays active without its cluster.
    host.sh(&format!(
        "systemctl stop {member}; systemctl is-active postgresql"
    ));
    site.fleet
        .drover(&["drift", "web", "--exit-code"])
        .exits(1)
        .says(&format!("{member} running → stopped"));
    assert_eq!(service("reload", &[]).verdict(), "failed:service_refused");
    assert_eq!(
        service("start", &["--check", "false"]).verdict(),
        "rolled_back:check_failed"
    );
    assert_eq!(ask("SELECT 1"), "");
    assert_eq!(service("start", &[]).verdict(), "succeeded");
    assert_eq!(ask("SELECT 1"), "1\n");
    assert_eq!(service("stop", &[]).verdict(), "succeeded");
    host.sh("! pgrep -x postgres");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn what_haproxy_sshd_logrotate_systemd_cron_or_sudo_would_not_take_does_not_stay() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("haproxy cron logrotate openssh-server");
    let write = |path: &str, content: &str| file(&site, &["write", path, "--content", content]);
    let haproxy = "defaults\n  timeout client 1s\nfrontend a\n  bind 127.0.0.1:81\n";
    let unit = "/etc/systemd/system/app.service";

    for (path, content, words) in [
        (
            "/etc/haproxy/haproxy.cfg",
            "frontend a\n  bnid :81\n",
            "bnid",
        ),
        (
            "/etc/ssh/sshd_config.d/a.conf",
            "Prot 22\n",
            "Bad configuration option",
        ),
        (
            "/etc/logrotate.d/app",
            "/var/log/app.log {\n dialy\n missingok\n}\n",
            "dialy",
        ),
        (
            unit,
            "[Service]\nExecStart=/bin/true\nRestrat=always\n",
            "Restrat",
        ),
        (unit, "[Service]\nType=simple\n", "no ExecStart"),
        (
            "/etc/systemd/system/app@.service",
            "[Service]\nType=simple\n",
            "no ExecStart",
        ),
    ] {
        let before = host.read(path);
        assert_eq!(
            write(path, content).says(words).verdict(),
            "rolled_back:validation_failed",
            "{content}"
        );
        assert_eq!(host.read(path), before);
    }
    host.sh("mkdir /etc/systemd/system/cron.service.d");
    let second_command = write(
        "/etc/systemd/system/cron.service.d/a.conf",
        "[Service]\nExecStart=/bin/true\n",
    );
    assert_eq!(
        second_command.says("more than one").verdict(),
        "rolled_back:validation_failed"
    );

    // A log or a program that is not there yet may come with a later step.
    for (path, content) in [
        ("/etc/haproxy/haproxy.cfg", haproxy),
        ("/etc/logrotate.d/app", "/var/log/app.log {\n daily\n}\n"),
        (unit, "[Service]\nExecStart=/opt/app\nUser=nobody\n"),
    ] {
        assert_eq!(
            write(path, content).says("checked by").verdict(),
            "succeeded",
            "{path}"
        );
    }

    for (path, content, words) in [
        (
            "/etc/cron.d/job",
            "@reboot root touch /run/job",
            "does not end in a newline",
        ),
        ("/etc/cron.d/job", "@reboot root touch /run/job\r\n", "CRLF"),
        (
            "/etc/cron.d/job.cron",
            "@reboot root touch /run/job\n",
            "its name may have only",
        ),
        ("/etc/cron.daily/job", "#!/bin/sh\n", "not executable"),
        (
            "/etc/cron.d/job",
            "@daily root date +%F >/run/job\n",
            "cut its command short",
        ),
        (
            "/etc/sudoers.d/ops.conf",
            "daemon ALL=ALL\n",
            "sudo would ignore",
        ),
    ] {
        assert_eq!(
            write(path, content).says(words).verdict(),
            "failed:validation_failed",
            "{path}"
        );
        host.sh(&format!("test ! -e {path}"));
    }
    let script = file(
        &site,
        &[
            "write",
            "/etc/cron.daily/job",
            "--content",
            "#!/bin/sh\r\n",
            "--mode",
            "0755",
        ],
    );
    assert_eq!(script.says("CRLF").verdict(), "failed:validation_failed");
    write(
        "/etc/cron.d/mail",
        "@daily root mail -s \"$(date +\\%F)\" root%Dear root\n",
    )
    .exits(0);

    assert!(
        !write(
            "/etc/ssh/sshd_config.d/a.conf",
            "PasswordAuthentication yes\n"
        )
        .exits(0)
        .stdout
        .contains("Match")
    );
    let overridden = file(
        &site,
        &[
            "append",
            "/etc/ssh/sshd_config",
            "--line",
            "PasswordAuthentication no",
        ],
    );
    overridden
        .exits(0)
        .says("sshd has `passwordauthentication yes`, not `no`");
    names_what_overrides_a_setting(&site, &host);
    agrees_with_cron(&site, &host);
}

/// Each note is checked against what the program itself makes of its files.
fn names_what_overrides_a_setting(site: &Site, host: &Host) {
    let write =
        |path: &str, content: &str| file(site, &["write", path, "--content", content]).exits(0);
    let drop_in = "/etc/systemd/system/cron.service.d";
    host.sh(&format!(
        "printf '[Service]\\nNice=5\\nEnvironment=A=1\\n' >{drop_in}/90-site.conf; echo \
         net/ipv4/ip_default_ttl=77 >>/etc/sysctl.conf; systemctl daemon-reload; systemctl start \
         cron"
    ));

    let unit = write(
        &format!("{drop_in}/10-own.conf"),
        "[Service]\nNice=3\nEnvironment=B=2\n",
    )
    .says("90-site.conf is read later and overrides Nice")
    .says("No step of this change restarts cron.service");
    assert!(!unit.stdout.contains("overrides Environment"));
    let restarted = [
        "write",
        &format!("{drop_in}/95-own.conf"),
        "--content",
        "[Service]\nNice=4\n",
        "--restart",
        "cron",
    ];
    let restarted = file(site, &restarted).exits(0).stdout;
    assert!(
        !restarted.contains("overrides") && !restarted.contains("No step"),
        "{restarted}"
    );
    assert_eq!(
        host.sh("systemctl show cron -P Nice; systemctl show cron -P Environment")
            .stdout,
        "4\nB=2 A=1\n"
    );

    write(&format!("{drop_in}/override"), "[Service]\nNice=7\n")
        .says("is ignored, because its name does not end in .conf");
    assert_eq!(
        host.sh("systemctl daemon-reload; systemctl show cron -P Nice")
            .stdout,
        "4\n"
    );

    write(
        "/etc/sysctl.d/50-own.conf",
        "net.ipv4.ip_default_ttl = 66\n",
    )
    .says("/etc/sysctl.conf is read later and overrides net.ipv4.ip_default_ttl");
    let in_order = host
        .sh("/lib/systemd/systemd-sysctl --cat-config | grep ip_default_ttl")
        .stdout;
    assert!(in_order.ends_with("=77\n"), "{in_order}");
    write(
        "/etc/sysctl.d/zz.conf",
        "vm.swappiness = 1\nvm.swappiness = 2\n",
    )
    .says("A later line of /etc/sysctl.d/zz.conf");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_reload_that_nginx_or_haproxy_turns_down_is_undone() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("haproxy nginx");
    let haproxy = "defaults\n  mode http\n  timeout client 1s\nfrontend a\n  bind :8001\n  \
                   http-request return status 200\n";
    // Each bad address passes the server's own check of its files.
    for (server, path, content, old, bad, good) in [
        (
            "nginx",
            "/etc/nginx/conf.d/a.conf",
            "server { listen 8000; return 200; }\n",
            "8000",
            "127.0.0.1:8000",
            "8002",
        ),
        (
            "haproxy",
            "/etc/haproxy/haproxy.cfg",
            haproxy,
            "8001",
            "80",
            "8003",
        ),
    ] {
        file(
            &site,
            &["write", path, "--content", content, "--reload", server],
        )
        .exits(0);
        let edit = |new: &str| {
            file(
                &site,
                &["edit", path, "--old", old, "--new", new, "--reload", server],
            )
        };
        assert_eq!(
            edit(bad).says("kept its old configuration").verdict(),
            "rolled_back:service_failed",
            "{server}"
        );
        assert_eq!(host.read(path), content);
        host.sh(&format!("curl --fail 127.0.0.1:{old}"));
        edit(good).exits(0);
        host.sh(&format!("curl --fail 127.0.0.1:{good}"));
    }
}

/// Gives Drover and the real cron the same tables. Each has a job that shows whether cron took the
/// table.
fn agrees_with_cron(site: &Site, host: &Host) {
    let lines = [
        "61 * * * * root true",
        "* * 0 * * root true",
        "* * * * root true",
        "* * * * * true",
        "* * * * * root",
        "5/10 * * * * root true",
        "*/0 * * * * root true",
        "* * * january * root true",
        "@never root true",
        "MAILTO=",
        "MAILTO = \"\"",
        "0-30/10,45 */2 1 JAN mon-fri,7 daemon A=b true",
        "  # a comment",
    ];
    let mut taken = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let (path, table) = (
            format!("/etc/cron.d/t{index}"),
            format!("{line}\n@reboot root touch /run/t{index}\n"),
        );
        let preview = file(site, &["write", &path, "--content", &table, "--dry-run"]);
        host.write(&path, &table);
        if preview.code == 0 {
            taken.push(format!("/run/t{index}"));
        } else {
            // That it is there already does not make it right.
            assert_eq!(
                file(site, &["write", &path, "--content", &table]).verdict(),
                "failed:validation_failed"
            );
        }
    }
    assert_eq!(taken, ["/run/t10", "/run/t11", "/run/t12"]);
    host.sh("rm /run/crond.reboot; systemctl restart cron");
    until("cron has run the good tables", || {
        host.try_sh(&format!("ls {}", taken.join(" "))).code == 0
    });
    // Cron also reads the tables at each full minute, so it may refuse one twice.
    let refusals = || {
        host.sh("journalctl -u cron -o cat | sort -u")
            .stdout
            .matches("this crontab file will be ignored")
            .count()
    };
    until("cron has refused the others", || {
        refusals() == lines.len() - taken.len()
    });
}
