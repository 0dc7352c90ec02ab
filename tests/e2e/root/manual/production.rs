//! The guide to production, on disposable hosts: from a package to a restored relay.

use std::{fs, io::Write, path::Path};

use super::{ROOT, guides::named_host, reader::Reader};
use crate::{
    harness::{Process, binary, command, until},
    root::rig::{Host, Site},
};

const NAME: &str = "relay.example";
const PACKAGING: std::time::Duration = std::time::Duration::from_secs(600);

/// Bytes after their ends make the programs of each version other ones.
fn package(folder: &Path, version: &str, formats: &str) {
    fs::create_dir_all(folder).unwrap();
    for name in ["drover", "drover-agent"] {
        Process::spawn(
            command("strip")
                .arg("-o")
                .arg(folder.join(name))
                .arg(binary(name)),
        )
        .wait()
        .exits(0);
        fs::File::options()
            .append(true)
            .open(folder.join(name))
            .unwrap()
            .write_all(version.as_bytes())
            .unwrap();
    }
    let mut script = command(format!("{ROOT}/deploy/package"));
    script
        .arg("--from")
        .arg(folder)
        .args(["--version", version, "--formats", formats])
        .arg(folder.join("out"));
    Process::spawn(script.env("DROVER_COMPRESSION", "1"))
        .wait_for(PACKAGING)
        .exits(0);
}

/// Leaves only that file in the host's /srv/new.
fn bring(host: &Host, folder: &Path, start: &str, end: &str) {
    let is_wanted = |name: &String| name.starts_with(start) && name.ends_with(end);
    let name = fs::read_dir(folder.join("out"))
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .find(is_wanted)
        .unwrap();
    host.sh("mkdir -p /srv/new; rm -rf /srv/new/*");
    host.copy_in(&folder.join("out").join(&name), &format!("/srv/new/{name}"));
}

/// Gives the host the relay's name, on each of `hosts`.
fn name(relay: &Host, hosts: &[&Host]) {
    let address = relay
        .sh("ip -4 -o address show eth0 | grep -o '192[0-9.]*' | head -n1")
        .stdout;
    hosts.iter().for_each(|host| {
        host.write(
            "/etc/hosts",
            &format!(
                "127.0.0.1 localhost {}{} {NAME}\n",
                host.read("/etc/hostname"),
                address.trim()
            ),
        )
    });
}

/// Stands in for Let's Encrypt, which the relay is told through its environment.
fn start_pebble(host: &Host) {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let servers = binary("drover").ancestors().nth(2).unwrap().join("servers");
    let pebble = [
        servers.join("unpacked/usr/bin/pebble"),
        servers.join("pebble"),
    ]
    .into_iter()
    .find(|path| path.exists());
    host.copy_in(
        &pebble.expect("pebble is missing; run ./tests/run"),
        "/srv/pebble",
    );
    host.write("/srv/pebble.pem", &own.cert.pem());
    host.write("/srv/pebble.key", &own.signing_key.serialize_pem());
    let settings = serde_json::json!({"pebble": {
        "listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000", "certificate": "/srv/pebble.pem",
        "privateKey": "/srv/pebble.key", "httpPort": 80, "tlsPort": 443,
    }});
    host.write("/srv/pebble.json", &settings.to_string());
    host.sh(
        "systemd-run -E PEBBLE_VA_NOSLEEP=1 /srv/pebble -config /srv/pebble.json; mkdir \
         /etc/drover",
    );
    host.write(
        "/etc/drover/relay.env",
        "DROVER_ACME_DIRECTORY=https://localhost:14000/dir\nSSL_CERT_FILE=/srv/pebble.pem\n",
    );
    until("pebble is up", || {
        host.try_sh("curl -fsk -o /srv/root.pem https://localhost:15000/roots/0")
            .stderr
            .is_empty()
            && !host.read("/srv/root.pem").is_empty()
    });
}

fn await_certificate(host: &Host) {
    until("it has a certificate", || {
        host.try_sh(&format!(
            "curl -fs --cacert /srv/root.pem https://{NAME}/ready"
        ))
        .stdout
            == "ready\n"
    });
}

/// An admin who is not root pastes the line, twice, while each program that is started is noted.
fn paste_the_line(relay: &Host, web: &Host) {
    let invited = relay.sh("cd /; sudo -u drover drover --json invite").json();
    let [line, token] = ["install", "token"].map(|key| invited[key].as_str().unwrap());
    web.sh(
        "useradd admin; echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin; echo mine \
         >/usr/local/bin/other",
    );
    web.write("/srv/altered", &line.replace("grep -q ^", "grep -q ^0"));
    assert!(
        web.try_sh("runuser -u admin bash </srv/altered")
            .exits(1)
            .stderr
            .contains("get a new line")
    );
    web.write("/srv/line", line);
    web.sh(
        "strace -f -qq -s 9999 -e trace=execve -o /srv/started runuser -u admin bash </srv/line",
    );
    assert!(
        web.sh("runuser -u admin bash </srv/line")
            .stdout
            .contains("linked to https://relay.example:443")
    );
    assert!(
        web.read("/srv/started").contains("\"install\"")
            && !web.read("/srv/started").contains(token)
    );
    web.try_sh(&format!(
        "grep -rl {token} /etc /var/lib/drover-agent /var/log"
    ))
    .exits(1);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_relay_is_installed_joined_upgraded_and_restored() {
    let mut reader = Reader::of("docs/guides/go-to-production.md");
    let site = Site::start();
    let (old, new) = (site.fleet.path("old"), site.fleet.path("new"));
    package(&old, "1.0", "deb");
    package(&new, "1.1", "deb rpm tar");
    let [first, second, web] = ["relay", "new", "web-1"].map(|name| named_host(&site, name));
    let there = |host: &Host, script: &str| host.sh(&format!("cd /srv/new\n{script}"));
    let drover =
        |host: &Host, words: &str| there(host, &format!("sudo -u drover drover {words}")).stdout;
    for (terminal, host) in [("relay", &first), ("new", &second), ("web-1", &web)] {
        reader.open_host(terminal, host);
        reader.prepare(terminal, "mkdir /srv/new && cd /srv/new");
    }

    name(&first, &[&first, &web]);
    start_pebble(&first);
    bring(&first, &old, "drover_", ".deb");
    reader.read_until("Add a server");
    await_certificate(&first);
    assert_eq!(first.sh("ps -o user= -C drover").stdout, "drover\n");
    assert!(
        first
            .try_sh("drover backup x")
            .exits(2)
            .stderr
            .contains("sudo -u drover")
    );
    first.sh("test -s /usr/share/man/man1/drover-run.1.gz; test -s \
              /usr/share/bash-completion/completions/drover");

    first.sh("test -s /usr/share/doc/drover/docs/guides/go-to-production.md");
    reader.read_until("Sign in from your laptop");

    // The laptop trusts pebble's root, as it would that of Let's Encrypt.
    let laptop = site.machine();
    laptop.set_hosts(&first.read("/etc/hosts"));
    reader.open_laptop("laptop", &laptop, "ada");
    fs::write(laptop.path("ada/root.pem"), first.read("/srv/root.pem")).unwrap();
    reader.prepare(
        "laptop",
        "export SSL_CERT_FILE=~/root.pem CURL_CA_BUNDLE=~/root.pem",
    );
    reader.use_password(first.read("/var/lib/drover/relay/initial-password").trim());
    reader.read_until("Upgrade");

    bring(&first, &new, "drover_", ".deb");
    reader.read_until("Back it up");
    assert_eq!(
        web.sh("tail -c3 /proc/$(systemctl show -P MainPID drover-agent)/exe")
            .stdout,
        "1.1"
    );
    assert_eq!(
        first
            .sh("tail -c3 /proc/$(systemctl show -P MainPID drover-relay)/exe")
            .stdout,
        "1.1"
    );

    reader.read_until("Restore it");
    first.sh("systemctl stop drover-relay");
    name(&second, &[&second, &web]);
    start_pebble(&second);
    bring(&second, &new, "drover_", ".deb");
    reader.repeat("Install the relay", "new");
    second.copy_in(
        Path::new(&first.outside("/srv/new/relay.backup")),
        "/srv/new/relay.backup",
    );
    reader.finish();
    until("the node is back", || {
        drover(&second, "status").contains("1 of 1 nodes linked")
    });
    assert!(drover(&second, "jobs").contains("upgrade drover-agent"));
    await_certificate(&second);

    // The same node again by the line, from the .rpm, and from the tarball. Each cleanup leaves
    // nothing of Drover's.
    web.sh("drover-agent cleanup --yes");
    drover(&second, "revoke web-1");
    paste_the_line(&second, &web);
    assert_eq!(drover(&second, "run all -- id -un"), "root\n");
    web.install("rpm");
    let remains = "find /etc /usr/bin /usr/lib /usr/local/bin /var/lib -name '*drover*' -not \
                   -path '/var/lib/systemd/*'; pgrep drover-agent || true";
    let tarball = "tar -C /usr/local --strip-components=1 --exclude=etc -xf drover-agent-*.tar.gz";
    for (end, unpack) in [
        (".rpm", "rpm --install --nodeps drover-agent-*.rpm"),
        (".tar.gz", tarball),
        ("", ""),
    ] {
        web.try_sh("drover-agent cleanup </dev/null").exits(2);
        web.sh("drover-agent cleanup --yes");
        assert_eq!(
            (
                web.sh(remains).stdout.as_str(),
                web.read("/usr/local/bin/other").as_str()
            ),
            ("", "mine\n")
        );
        if !end.is_empty() {
            bring(&web, &new, "drover-agent-", end);
            web.write("/srv/token", &drover(&second, "invite"));
            there(
                &web,
                &format!("{unpack}; drover-agent install --name again{end} </srv/token"),
            );
            assert_eq!(
                drover(&second, &format!("run again{end} -- id -un")),
                "root\n"
            );
        }
    }
    second.sh("drover cleanup --yes");
    assert_eq!(second.sh(remains).stdout, "");
}
