//! People signing in, and nodes that link by a person's sign-in.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::Value;

use crate::harness::{Fleet, PASSWORD, Process, own_address};

#[test]
fn a_first_login_to_a_private_ca_needs_its_fingerprint_and_later_ones_remember_it() {
    let (fleet, stranger) = (Fleet::start(), Fleet::start());
    let login = |args: &[&str]| {
        Process::feeding(
            &mut fleet.cli_in("laptop", &[&["login", "--password-stdin"], args].concat()),
            PASSWORD,
        )
        .wait()
    };
    login(&[&fleet.url()]).exits(5).says(fleet.fingerprint());
    login(&[&fleet.url(), "--ca-fingerprint", stranger.fingerprint()])
        .exits(5)
        .says("pinned CA");
    fleet
        .login("laptop", &fleet.url(), "not the password")
        .exits(4);
    fleet.drover_in("laptop", &["nodes"]).exits(4);

    fleet
        .login("laptop", &fleet.url(), &format!("\u{feff}{PASSWORD}\r\n"))
        .exits(0)
        .says("as owner");
    let stolen = fs::read(fleet.path("laptop/sign-ins.json")).unwrap();
    fleet.drover_in("laptop", &["logout"]).exits(0);
    fleet
        .drover_in("laptop", &["nodes"])
        .exits(4)
        .says("drover login");
    login(&[]).exits(0);
    fs::write(fleet.path("laptop/sign-ins.json"), stolen).unwrap();
    fleet.drover_in("laptop", &["nodes"]).exits(4);
}

#[test]
fn the_first_password_is_generated_and_passwd_replaces_it() {
    let fleet = Fleet::start();
    let mut relay =
        Process::spawn(&mut fleet.cli_in("other", &["--json", "relay", "--listen", "127.0.0.1:0"]));
    let ready = relay.ready();
    let args = [
        "login",
        ready["relay"].as_str().unwrap(),
        "--ca-fingerprint",
        ready["ca_fingerprint"].as_str().unwrap(),
        "--password-stdin",
    ];
    let login =
        |password: &str| Process::feeding(&mut fleet.cli_in("laptop", &args), password).wait();
    let first = fleet.read("other/relay/initial-password");
    login(&first).exits(0);

    let passwd = |lines: &str| {
        Process::feeding(
            &mut fleet.cli_in("other", &["passwd", "--password-stdin"]),
            lines,
        )
        .wait()
    };
    passwd(PASSWORD).exits(2).says("two lines");
    passwd(&format!("a guess\n{PASSWORD}"))
        .exits(4)
        .says("current password is wrong");
    passwd(&format!("\u{feff}{}\r\n{PASSWORD}\r\n", first.trim())).exits(0);
    assert!(!fleet.path("other/relay/initial-password").exists());
    fleet.drover_in("laptop", &["whoami"]).exits(4);
    login(&first).exits(4);
    login(PASSWORD).exits(0);
}

#[test]
fn eight_commands_at_once_share_one_refresh() {
    let fleet = Fleet::start();
    let stored = || fleet.read("home/sign-ins.json").parse::<Value>().unwrap();
    let mut expired = stored();
    expired["relays"][fleet.url()]["tokens"]["expires_at_ms"] = 0.into();
    fs::write(fleet.path("home/sign-ins.json"), expired.to_string()).unwrap();
    let clis: Vec<Process> = (0..8).map(|_| fleet.spawn(&["whoami"])).collect();
    clis.into_iter()
        .for_each(|mut cli| drop(cli.wait().exits(0)));
    assert_ne!(
        stored()["relays"][fleet.url()]["tokens"]["refresh_token"],
        expired["relays"][fleet.url()]["tokens"]["refresh_token"]
    );
    fleet.drover(&["whoami"]).exits(0);
}

#[test]
fn a_signed_in_node_belongs_to_its_person_and_ends_with_the_sign_in() {
    let fleet = Fleet::start();
    let flags = [
        "--sign-in",
        &fleet.url(),
        "--name",
        "mine",
        "--ca-fingerprint",
        fleet.fingerprint(),
        "--password-stdin",
    ];
    let mut agent = Process::feeding(&mut fleet.agent("mine", &flags), PASSWORD);
    agent.ready();
    assert_eq!(fleet.node("mine")["owner"], "owner");
    fleet
        .drover_in("mine", &["run", "all", "--", "true"])
        .exits(4)
        .says("serves only its node");

    agent.stop();
    let mut agent = fleet.start_agent("mine", &[]);
    fleet.run("mine", &[], "true").exits(0);
    fleet.drover_in("mine", &["logout"]).exits(0);
    agent.wait().exits(4).says("--sign-in");
    fleet.await_node("mine", "state", "offline");
}

#[test]
fn a_given_certificate_is_checked_by_the_system_s_roots_or_pinned_if_it_brings_its_own() {
    let (dir, address) = (tempfile::tempdir().unwrap(), own_address());
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name
        .push(DnType::CommonName, "a company's CA");
    let (ca, key) = (
        CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap(),
        KeyPair::generate().unwrap(),
    );
    let leaf = CertificateParams::new([address.ip().to_string()])
        .unwrap()
        .signed_by(&key, &ca)
        .unwrap();
    let save = |name: &str, text: String| {
        fs::write(
            dir.path().join(name),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        )
        .unwrap();
        dir.path().join(name).to_str().unwrap().to_owned()
    };
    let (chain, leaf, key) = (
        save("chain", leaf.pem() + &ca.pem()),
        save("leaf", leaf.pem()),
        save("key", key.serialize_pem()),
    );
    fs::write(dir.path().join("roots"), ca.pem()).unwrap();

    let private = Fleet::start_at(&[], address, &["relay", "--cert", &chain, "--key", &key]);
    let agent = private.join("web", &[]);
    private.run("web", &[], "true").exits(0);
    drop((agent, private));

    let public = Fleet::start_at(&[], address, &["relay", "--cert", &leaf, "--key", &key]);
    assert!(public.ready["ca_fingerprint"].is_null());
    public.drover(&["whoami"]).exits(0);
    Process::feeding(
        &mut public.cli_in("laptop", &["login", &public.url(), "--password-stdin"]),
        PASSWORD,
    )
    .wait()
    .exits(5);
    let mut login = public.cli_in("laptop", &["login", &public.url(), "--password-stdin"]);
    Process::feeding(
        login.env("SSL_CERT_FILE", dir.path().join("roots")),
        PASSWORD,
    )
    .wait()
    .exits(0);
    public
        .drover_in(
            "spare",
            &[
                "relay",
                "--listen",
                "127.0.0.1:0",
                "--cert",
                &key,
                "--key",
                &key,
            ],
        )
        .exits(1)
        .says("no certificate");
}
