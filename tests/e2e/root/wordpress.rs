//! One fleet of three hosts, from nothing to a site, through changes that go wrong.

use std::fs;

use super::rig::{Host, INSTALL_TIMEOUT, Site};
use crate::harness::{Output, Process, command};

const PLAN: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../deploy/examples/wordpress.yaml"
);
const SITE: &str = "/etc/nginx/sites-available/default";
const VERIFY: [&str; 4] = [
    "--verify-url",
    "http://{node}/",
    "--verify-text",
    "Hello world!",
];

fn sites(hosts: &[Host]) -> Vec<String> {
    hosts.iter().map(|host| host.read(SITE)).collect()
}

fn see_site(site: &Site, node: &str) -> Output {
    site.fleet
        .drover(&[
            "browser",
            "eye",
            "navigate",
            "--url",
            &format!("http://{node}/"),
            "--timeout",
            "60000",
        ])
        .exits(0);
    site.fleet
        .drover(&["browser", "eye", "get-page-text", "--mode", "full"])
        .exits(0)
        .says("Hello world!")
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn wordpress_is_installed_and_each_bad_change_to_it_is_undone() {
    let site = Site::start();
    let hosts = ["web-1", "web-2", "web-3"].map(|name| Host::node(&site, name, "", ""));
    site.relay
        .set_hosts("127.0.0.1 relay.test\n192.0.2.10 web-1\n192.0.2.11 web-2\n192.0.2.12 web-3");
    let _device = site.fleet.join_device("eye", &["--headless"]);
    install(&site, &hosts);
    let good = sites(&hosts);

    let typo = site.fleet.change(&[
        "file",
        "web-*",
        "edit",
        SITE,
        "--old",
        "index index.php;",
        "--new",
        "indeks index.php;",
    ]);
    assert_eq!(
        typo.exits(1).says("unknown directive").outcomes(),
        "web-1:rolled_back web-2:skipped web-3:skipped"
    );
    assert_eq!(sites(&hosts), good);
    hosts[1].sh("! grep -rq indeks /var/lib/drover/server/changes");

    // Only the first node has what the edit relies on.
    hosts[0].sh("ln -s php-fpm.sock /run/php/other.sock");
    let plan = site.fleet.plan(&format!(
        "- edit: {SITE}\n  old: php-fpm.sock\n  new: other.sock\n- service: nginx\n  action: \
         reload\n"
    ));
    let out = site.fleet.path("shots").display().to_string();
    let broken = site
        .fleet
        .change(
            &[
                &["apply", "web-*", &plan, "--rollback", "--out", &out],
                &VERIFY[..],
            ]
            .concat(),
        )
        .exits(1)
        .says("status 502");
    assert_eq!(
        broken.outcomes(),
        "web-1:rolled_back web-2:rolled_back web-3:skipped"
    );
    assert!(
        fs::read(
            site.fleet
                .path(broken.json()["results"][1]["file"].as_str().unwrap())
        )
        .unwrap()
        .starts_with(b"\x89PNG")
    );
    assert_eq!(sites(&hosts), good);
    see_site(&site, "web-2");

    // A check that reloads must not leave nginx running on what was undone.
    let edit = [
        "file",
        "web-3",
        "edit",
        SITE,
        "--old",
        "php-fpm.sock",
        "--new",
        "other.sock",
        "--check",
        "nginx -s reload; sleep 1",
    ];
    assert_eq!(
        site.fleet
            .change(&[&edit[..], &["--out", &out], &VERIFY].concat())
            .verdict(),
        "rolled_back:verify_failed"
    );
    see_site(&site, "web-3");

    let wall = "table inet wall { chain out { type filter hook output priority 0; ip daddr \
                192.0.2.1 drop; }; }\n";
    let plan = site.fleet.plan(&format!(
        "- write: /etc/nftables.conf\n  content: |\n    {wall}- service: nftables\n  action: \
         start\n"
    ));
    site.fleet
        .change(&["apply", "web-*", &plan])
        .exits(2)
        .says("--allow-protected");
    let cut_off = site
        .fleet
        .change(&[
            "apply",
            "web-*",
            &plan,
            "--allow-protected",
            "--revert-after",
            "20s",
        ])
        .exits(1);
    assert_eq!(
        cut_off.says("locked_out").outcomes(),
        "web-1:rolled_back web-2:skipped web-3:skipped"
    );
    assert_eq!(hosts[0].sh("nft list ruleset").stdout, "");
    assert_eq!(
        site.fleet.drover(&["drift", "web-*"]).exits(0).stdout,
        "web-[1-3] (3) no drift\n"
    );
}

fn install(site: &Site, hosts: &[Host]) {
    let terminal = nix::pty::openpty(None, None).unwrap();
    nix::unistd::write(&terminal.master, b"y\n").unwrap();
    let mut cli = Process::spawn(
        site.fleet
            .cli(&["apply", "web-*", PLAN])
            .args(VERIFY)
            .stdin(terminal.slave),
    );
    let shown = cli
        .wait_for(INSTALL_TIMEOUT)
        .exits(0)
        .says("web-[1-3] (3) succeeded, verified");
    assert_eq!(
        (
            shown.stdout.matches("will change").count(),
            shown.stderr.matches("[y/N]").count()
        ),
        (1, 1),
        "{}",
        shown.stdout
    );
    assert_eq!(hosts[0].version_of("apache2"), "");
    see_site(site, "web-3").says("WordPress on web-3");
    assert_eq!(
        site.fleet
            .drover(&["--json", "apply", "web-*", PLAN])
            .exits(0)
            .outcomes(),
        "web-1:unchanged web-2:unchanged web-3:unchanged"
    );

    let password = site
        .fleet
        .drover(&["secret", "reveal", "wordpress_db", "--node", "web-1"])
        .exits(0)
        .stdout
        .trim()
        .to_owned();
    let config = "/etc/wordpress/config-default.php";
    assert!(
        hosts[0].read(config).contains(&password) && !hosts[1].read(config).contains(&password)
    );
    site.fleet
        .run("web-1", &[], &format!("cat {config}"))
        .says("{{secret:wordpress_db}}");
    let report = site
        .fleet
        .drover(&["report", "--since", "1h"])
        .exits(0)
        .stdout;
    let logs = hosts[0].sh("journalctl --sync; journalctl").stdout;
    assert!(
        [
            shown.stdout,
            shown.stderr,
            report,
            logs,
            site.fleet.relay.stderr()
        ]
        .iter()
        .all(|text| !text.contains(&password))
    );
    hosts[0].sh(&format!(
        "! grep -rqF {password} /var/lib/drover /var/log /root"
    ));
    Process::spawn(
        command("grep")
            .args(["-rqF", &password])
            .arg(site.fleet.path("home")),
    )
    .wait()
    .exits(1);
}
