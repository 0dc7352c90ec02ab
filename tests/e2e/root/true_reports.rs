//! Generated changes on a real host. After each that `succeeded` or was `unchanged`, a shell script
//! checks the asked state by another route than the agent's: processes and links in place of
//! systemctl, files in place of dpkg.
//!
//! `DROVER_TEST_SEED` and `DROVER_TEST_CHANGES` make a longer run, or repeat one.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::rig::{Host, Site};

const FILES: [&str; 5] = [
    "/srv/t/a",
    "/srv/t/b",
    "/srv/t/link",
    "/srv/t/d/a",
    "/srv/t/d/e/a",
];
const FOLDERS: [&str; 3] = ["/srv/t/d", "/srv/t/d/e", "/srv/t/b"];
const CONTENTS: [&str; 7] = [
    "",
    "mode on\n",
    "mode off\n",
    "mode off\r\n",
    "mode off",
    "#mode on\nmode\toff\n",
    "mode only\n# mode on\n",
];
const PACKAGES: [&str; 2] = ["story-one", "story-two"];
/// `group` does nothing itself, as Debian's `postgresql` does not, and `member` belongs to it.
const SERVICES: [(&str, &str); 3] = [("solo", "solo"), ("group", "member"), ("member", "member")];

/// It loads its settings when it starts, and dies soon after if they are bad.
const DAEMON: &str = "cp /etc/$1.conf /run/$1.loaded; echo $$ >/run/$1.pid
if grep -q bad /etc/$1.conf; then sleep 0.3; exit 1; fi; exec sleep 100000\n";

/// The arguments of a change, and a script that succeeds if its state holds.
struct Case {
    kind: &'static str,
    args: Vec<String>,
    holds: String,
}

fn case(kind: &'static str, args: &[&str], holds: String) -> Case {
    Case {
        kind,
        args: args.iter().map(|word| (*word).to_owned()).collect(),
        holds,
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn on_a_file(rng: &mut Rng) -> Case {
    let path = pick(rng, &FILES);
    match rng.u8(..6) {
        0..=2 => {
            let content = pick(rng, &CONTENTS);
            case(
                "write",
                &["file", "web", "write", path, "--content", content],
                format!("printf %s '{content}' | cmp - {path}"),
            )
        }
        3 => {
            let (old, new) = pick(rng, &[("off", "on"), ("on", "off")]);
            let settings = format!("tr -d '\\r' <{path} | grep -v '^#'");
            case(
                "edit",
                &[
                    "file",
                    "web",
                    "edit",
                    path,
                    "--old",
                    &format!("mode {old}\n"),
                    "--new",
                    &format!("mode {new}\n"),
                ],
                // An edit of a comment is what was asked for, if the old text was there and nowhere
                // else.
                format!(
                    "grep -q '^#.*mode {old}' /tmp/before || {{ {settings} | grep -qx 'mode \
                     {new}'; ! {settings} | grep -qx 'mode[[:blank:]]{old}'; }}"
                ),
            )
        }
        4 => {
            let line = pick(rng, &["extra", "mode on"]);
            case(
                "append",
                &["file", "web", "append", path, "--line", line],
                format!("tr -d '\\r' <{path} | grep -qx '{line}'"),
            )
        }
        _ => {
            let (mode, owner) = (
                pick(rng, &["600", "644", "2750"]),
                pick(rng, &["root:root", "daemon:adm"]),
            );
            case(
                "permissions",
                &[
                    "file", "web", "chmod", path, "--mode", mode, "--owner", owner,
                ],
                format!("[ \"$(stat -L -c '%a %U:%G' {path})\" = '{mode} {owner}' ]"),
            )
        }
    }
}

fn on_a_name(rng: &mut Rng) -> Case {
    match rng.u8(..4) {
        0 | 1 => {
            let path = pick(rng, &FOLDERS);
            case(
                "folder",
                &["file", "web", "mkdir", path],
                format!("cd {path}"),
            )
        }
        2 => {
            let target = pick(rng, &["a", "d/a", "nowhere"]);
            case(
                "link",
                &["file", "web", "link", "/srv/t/link", "--target", target],
                format!("[ $(readlink /srv/t/link) = {target} ]"),
            )
        }
        _ => {
            let path = pick(rng, &[FILES.as_slice(), FOLDERS.as_slice()].concat());
            case(
                "remove",
                &["file", "web", "remove", path, "--recursive"],
                format!("! ls -d {path}"),
            )
        }
    }
}

fn on_a_service(rng: &mut Rng) -> Case {
    let (unit, daemon) = pick(rng, &SERVICES);
    // Only a daemon that has got past its settings has become the long sleep.
    let runs = format!("grep -q 100000 /proc/$(cat /run/{daemon}.pid)/cmdline");
    let is_loaded = format!("{runs}; cmp /etc/{daemon}.conf /run/{daemon}.loaded");
    let boots = format!("test -L /etc/systemd/system/multi-user.target.wants/{unit}.service");
    let (action, holds) = match rng.u8(..8) {
        0 => ("start", runs),
        1 => ("stop", format!("! {runs}")),
        2 => ("restart", is_loaded),
        3 => ("reload", is_loaded),
        4 => ("enable", boots),
        5 => ("disable", format!("! {boots}")),
        _ => {
            let (path, content) = (
                format!("/etc/{daemon}.conf"),
                format!("{} {}", pick(rng, &["good", "good", "bad"]), rng.u32(..)),
            );
            let args = [
                "file",
                "web",
                "write",
                &path,
                "--content",
                &content,
                pick(rng, &["--restart", "--reload"]),
                unit,
            ];
            return case(
                "load",
                &args,
                format!("{is_loaded}; grep -qx '{content}' {path}"),
            );
        }
    };
    case("service", &["service", "web", action, unit], holds)
}

fn on_a_package(rng: &mut Rng, host: &Host, versions: &mut BTreeMap<&'static str, u32>) -> Case {
    let name = pick(rng, &PACKAGES);
    let (action, holds) = match rng.u8(..4) {
        0 | 1 => (
            "install",
            format!("test -e /var/lib/dpkg/info/{name}.postinst; test -e /srv/{name}"),
        ),
        2 => (
            "remove",
            format!("test ! -e /var/lib/dpkg/info/{name}.postinst"),
        ),
        _ => (
            "upgrade",
            format!("grep -qx {} /srv/{name}", publish(host, name, versions)),
        ),
    };
    case(
        "package",
        &["package", "web", action, name, "--allow-protected"],
        holds,
    )
}

/// Adds the package's next version to the host's source, and returns that version.
fn publish(host: &Host, name: &'static str, versions: &mut BTreeMap<&'static str, u32>) -> u32 {
    let version = versions.entry(name).or_default();
    *version += 1;
    host.stock(
        name,
        &version.to_string(),
        "",
        &format!("echo {version} >/srv/{name}"),
    );
    *version
}

/// What somebody else might do between two changes.
fn meddle(rng: &mut Rng, host: &Host) {
    let (path, (_, daemon)) = (pick(rng, &FILES), pick(rng, &SERVICES));
    let script = match rng.u8(..6) {
        0..=2 => format!("printf %s '{}' >{path}", pick(rng, &CONTENTS)),
        3 => format!("systemctl stop {daemon}"),
        4 => format!(
            "systemctl kill --signal=KILL {daemon}; while systemctl is-active {daemon}; do sleep \
             0.05; done"
        ),
        _ => format!("echo {} >/etc/{daemon}.conf", pick(rng, &["good", "bad"])),
    };
    // It may well fail, as for a file whose folder is gone.
    println!("meanwhile (exit {}): {script:?}", host.try_sh(&script).code);
}

fn furnish(host: &Host) {
    host.write("/usr/local/bin/daemon", DAEMON);
    let at_boot = "[Install]\nWantedBy=multi-user.target";
    for (name, relations) in [
        ("solo", ""),
        (
            "member",
            "PartOf=group.service\nReloadPropagatedFrom=group.service",
        ),
    ] {
        let reload = format!(
            "sh -c '! grep -q bad /etc/{name}.conf && cp /etc/{name}.conf /run/{name}.loaded'"
        );
        let unit = format!(
            "[Unit]\n{relations}\n[Service]\nExecStart=sh /usr/local/bin/daemon \
             {name}\nExecReload={reload}\n{at_boot}\n"
        );
        host.write(&format!("/etc/systemd/system/{name}.service"), &unit);
        host.write(&format!("/etc/{name}.conf"), "good");
    }
    let group = format!(
        "[Unit]\nWants=member.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\nExecReload=true\n{at_boot}\n"
    );
    host.write("/etc/systemd/system/group.service", &group);
    host.sh(
        "mkdir -p /srv/t/d; echo mode off | tee /srv/t/a >/srv/t/d/a; systemctl daemon-reload; \
         systemctl start solo group",
    );
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a number"))
    })
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn what_is_reported_as_succeeded_or_unchanged_holds() {
    let (seed, count) = (
        setting("DROVER_TEST_SEED", 1),
        setting("DROVER_TEST_CHANGES", 50),
    );
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let (mut rng, mut versions) = (Rng::with_seed(seed), BTreeMap::new());
    furnish(&host);
    for name in PACKAGES {
        publish(&host, name, &mut versions);
    }

    let mut checked: BTreeMap<&str, u32> = BTreeMap::new();
    // An agent that refused everything would never report anything false, so it goes on until each
    // kind has worked.
    let kinds = ["write", "append", "folder", "remove", "service", "package"];
    for number in 1.. {
        if number > count && kinds.iter().all(|kind| checked.contains_key(kind)) {
            break;
        }
        assert!(number < count + 200, "seed {seed} checked only {checked:?}");
        if rng.u8(..3) == 0 {
            meddle(&mut rng, &host);
        }
        let Case { kind, args, holds } = match rng.u8(..12) {
            0..=4 => on_a_file(&mut rng),
            5..=6 => on_a_name(&mut rng),
            7..=10 => on_a_service(&mut rng),
            _ => on_a_package(&mut rng, &host, &mut versions),
        };
        if kind == "edit" {
            host.try_sh(&format!("cat {} >/tmp/before", args[3]));
        }
        let report = site
            .fleet
            .change(&args.iter().map(String::as_str).collect::<Vec<_>>());
        let verdict = report.verdict();
        println!("{number}: {args:?} {verdict}");
        if verdict == "succeeded" || verdict == "unchanged" {
            assert_eq!(
                host.try_sh(&holds).code,
                0,
                "seed {seed}, change {number}: {holds}\n{}",
                report.stdout
            );
            *checked.entry(kind).or_default() += 1;
        }
    }
}
