//! Looks that need no systemd.

use std::{fs, net::TcpListener, os::unix::fs::symlink};

use serde_json::Value;

use crate::harness::{Output, Servers};

fn look(servers: &Servers, args: &[&str]) -> Output {
    servers
        .fleet
        .drover(&[&["--json", "look", "web-1"], args].concat())
}

fn rows(output: Output, list: &str) -> Vec<Value> {
    output.exits(0).result()["value"][list]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn looks_give_structured_values_and_one_table_for_many_nodes() {
    let mut servers = Servers::start(1);
    servers.add(&["--access", "read-only"]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let is_ours = |row: &Value| {
        row["port"] == port && row["address"] == "127.0.0.1" && row["pid"] == std::process::id()
    };
    assert!(
        rows(look(&servers, &["ports"]), "ports")
            .iter()
            .any(is_ours)
    );
    assert!(
        rows(look(&servers, &["processes", "DROVER-agent"]), "processes")
            .iter()
            .any(|row| row["pid"] == servers.agents[0].pid())
    );
    assert!(
        rows(look(&servers, &["disks"]), "disks")
            .iter()
            .any(|row| row["mount"] == "/" && row["size_bytes"].as_u64() > Some(0))
    );
    assert_eq!(
        look(&servers, &["system"]).result()["value"]["kernel"],
        fs::read_to_string("/proc/sys/kernel/osrelease")
            .unwrap()
            .trim()
    );

    let table = servers
        .fleet
        .drover(&["look", "all", "software", "dpkg"])
        .exits(0)
        .stdout;
    assert!(
        table.starts_with("NODE ")
            && table.matches("NODE").count() == 1
            && table.contains("\nweb-[1-2]  dpkg "),
        "{table}"
    );
    for args in [
        &["file"][..],
        &["file", "relative"],
        &["services", "ng*"],
        &["disks", "x"],
        &["ports", "--grep", "x"],
    ] {
        look(&servers, args).exits(2);
    }
}

#[test]
fn a_file_is_shown_inertly_and_a_folder_is_bounded() {
    let servers = Servers::start(1);
    let path = |name: &str| servers.file(1, name).display().to_string();
    servers.put("a", &["one\n\x1b[2Jtwo\n"]);
    assert_eq!(
        servers
            .fleet
            .drover(&["look", "all", "file", &path("a")])
            .exits(0)
            .stdout,
        "one\n\\x1b[2Jtwo\n"
    );
    servers.put("big", &[&"x".repeat((256 << 10) + 1)]);
    servers.put("binary", &["\0"]);
    for (name, verdict) in [
        ("big", "failed:too_large"),
        ("binary", "failed:not_text"),
        ("absent", "failed:not_found"),
        ("", "failed:invalid"),
    ] {
        assert_eq!(look(&servers, &["file", &path(name)]).verdict(), verdict);
    }
    (0..600).for_each(|number| servers.put(&format!("\x1b{number}"), &[""]));
    let listed = servers
        .fleet
        .drover(&["look", "all", "folder", &path("")])
        .exits(0)
        .says("500 of 603");
    assert!(listed.stdout.lines().count() == 501 && !listed.stdout.contains('\x1b'));
}

#[test]
fn secret_files_are_refused_by_name_by_content_and_through_links() {
    let servers = Servers::start(1);
    servers.put("Server.KEY", &["x"]);
    servers.put(
        "notes.txt",
        &["see below\n-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n"],
    );
    symlink("Server.KEY", servers.file(1, "harmless")).unwrap();
    symlink(servers.fleet.path("web-1/server"), servers.file(1, "home")).unwrap();
    for (name, code) in [
        ("Server.KEY", "secret_file"),
        ("notes.txt", "secret_file"),
        ("harmless", "secret_file"),
        ("home/lock", "own_data"),
    ] {
        assert_eq!(
            look(
                &servers,
                &["file", &servers.file(1, name).display().to_string()]
            )
            .verdict(),
            format!("refused:{code}")
        );
    }
    fs::hard_link(servers.file(1, "Server.KEY"), servers.file(1, "twin")).unwrap();
    assert_eq!(
        look(
            &servers,
            &["file", &servers.file(1, "twin").display().to_string()]
        )
        .verdict(),
        "refused:secret_file"
    );
    assert_eq!(
        look(&servers, &["file", "/proc/self/environ"]).verdict(),
        "refused:secret_file"
    );
}

#[test]
fn a_pem_file_is_secret_only_if_its_content_is() {
    let servers = Servers::start(1);
    let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    let other_kind = "-----BEGIN OpenVPN Static key V1-----\nab\n".to_owned();
    for (name, content, is_public) in [
        (
            "chain.pem",
            format!("subject=a.test\n{certificate}{certificate}"),
            true,
        ),
        ("both.pem", format!("{certificate}{key}"), false),
        ("other.pem", certificate.clone() + &other_kind, false),
        ("bare.PEM", "0123456789abcdef".to_owned(), false),
    ] {
        servers.put(name, &[&content]);
        let path = servers.file(1, name).display().to_string();
        let expected = if is_public {
            "succeeded"
        } else {
            "refused:secret_file"
        };
        assert_eq!(
            look(&servers, &["file", &path]).verdict(),
            expected,
            "{name}"
        );
        let copied = servers
            .fleet
            .drover(&["cp", &format!("web-1:{path}"), name]);
        assert_eq!(
            (copied.code == 0, servers.fleet.read(name) == content),
            (is_public, is_public),
            "{name}"
        );
    }
}
