//! Forwards, both ways.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Stdio,
    thread,
    time::Duration,
};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{noise, sha256};
use crate::harness::{Fleet, Process, TIMEOUT, own_address, serve_page, until};

/// Returns the port of a server that ends with the test binary.
fn serve(each: fn(TcpStream)) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|socket| drop(thread::spawn(move || each(socket))))
    });
    port
}

fn echo(socket: TcpStream) {
    drop(std::io::copy(&mut &socket, &mut &socket));
}

/// Answers only after the end of its input, which takes a half-close.
fn digest(mut socket: TcpStream) {
    let mut all = Vec::new();
    let answer = socket.read_to_end(&mut all).map(|_| sha256(&all));
    drop(answer.and_then(|answer| socket.write_all(answer.as_bytes())));
}

struct Forward {
    cli: Process,
    ready: Value,
}

impl Forward {
    fn start(fleet: &Fleet, args: &[&str]) -> Self {
        let mut cli = fleet.spawn(&[&["--json", "forward"], args].concat());
        until("the forward is ready", || {
            cli.stdout().ends_with('\n') || !cli.is_running()
        });
        Self {
            ready: cli.stdout().parse().unwrap(),
            cli,
        }
    }

    fn address(&self) -> &str {
        self.ready["listening"].as_str().unwrap()
    }

    fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(self.address()).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket
    }
}

#[track_caller]
fn hears_back(mut socket: &TcpStream, sent: &[u8]) {
    let mut heard = vec![0; sent.len()];
    socket.read_exact(&mut heard).unwrap();
    assert_eq!(heard, sent);
}

#[test]
fn both_ways_listen_on_loopback_and_pass_a_half_close_on() {
    let fleet = Fleet::start();
    let (_agent, content) = (fleet.join("web", &[]), noise(5 << 20));
    let route = format!("0:localhost:{}", serve(digest));
    for way in [&["web", &route][..], &["web", "--reverse", &route]] {
        let mut forward = Forward::start(&fleet, way);
        assert!(forward.address().starts_with("127.0.0.1:"));
        let (mut socket, mut answer) = (forward.connect(), String::new());
        socket
            .write_all(&content)
            .and_then(|()| socket.shutdown(Shutdown::Write))
            .unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert_eq!(answer, sha256(&content));

        forward.cli.signal(Signal::SIGINT);
        forward.cli.wait().exits(0);
        assert_eq!(
            fleet
                .await_job(forward.ready["job"].as_str().unwrap())
                .result()["value"]["connections"],
            1
        );
        assert!(TcpStream::connect(forward.address()).is_err());
    }
}

#[test]
fn a_connection_that_nobody_reads_is_held_up_and_holds_up_no_other() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let forward = Forward::start(&fleet, &["web", &format!("0:localhost:{}", serve(echo))]);
    let mut stalled = forward.connect();
    stalled
        .set_write_timeout(Some(Duration::from_secs(2)))
        .unwrap();
    let accepted_mib = (0..200)
        .take_while(|_| stalled.write_all(&[0; 1 << 20]).is_ok())
        .count();
    assert!(accepted_mib < 200);
    // More than may be open at once, so that the later ones wait for the earlier.
    let others: Vec<TcpStream> = (0..150).map(|_| forward.connect()).collect();
    others
        .iter()
        .for_each(|mut socket| socket.write_all(b"ping").unwrap());
    until("the limit is reached", || {
        forward.cli.stderr().contains("128 connections")
    });
    others
        .into_iter()
        .for_each(|socket| hears_back(&socket, b"ping"));
}

#[test]
fn a_forward_and_its_connections_last_through_a_killed_relay_and_agent() {
    let mut fleet = Fleet::start();
    let mut agent = fleet.join("web", &[]);
    let route = format!("0:localhost:{}", serve(echo));
    let forwards = [
        Forward::start(&fleet, &["web", &route]),
        Forward::start(&fleet, &["web", "-R", &route]),
    ];
    let old = forwards.each_ref().map(Forward::connect);
    for mut socket in &old {
        socket.write_all(b"before").unwrap();
        hears_back(socket, b"before");
    }
    fleet.relay.kill();
    agent.kill();
    let new = forwards.each_ref().map(Forward::connect);
    old.iter()
        .chain(&new)
        .for_each(|mut socket| socket.write_all(b"meanwhile").unwrap());
    fleet.start_relay();
    let _agent = fleet.start_agent("web", &[]);
    old.iter()
        .chain(&new)
        .for_each(|socket| hears_back(socket, b"meanwhile"));
}

#[test]
fn a_connection_that_fails_or_is_cut_off_is_reset_and_never_just_ends() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let is_reset = |mut socket: TcpStream| {
        socket
            .read(&mut [0])
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionReset)
    };
    let nowhere = own_address();
    let forward = Forward::start(&fleet, &["web", &format!("0:{nowhere}")]);
    assert!(is_reset(forward.connect()) && is_reset(forward.connect()));
    until("it says why", || {
        forward
            .cli
            .stderr()
            .contains(&format!("cannot connect to {nowhere}"))
    });
    fleet
        .drover(&["forward", "web", "--stdio", &nowhere.to_string()])
        .exits(1)
        .says("cannot connect");

    let mut forward = Forward::start(&fleet, &["web", &format!("0:localhost:{}", serve(echo))]);
    let mut socket = forward.connect();
    socket.write_all(b"up").unwrap();
    hears_back(&socket, b"up");
    fleet
        .drover(&["job", forward.ready["job"].as_str().unwrap(), "--cancel"])
        .exits(0);
    forward.cli.wait().exits(1).says("cancelled");
    assert!(is_reset(socket));
}

#[test]
fn stdio_is_one_connection_whose_directions_end_apart() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let stdio = |port: u16| fleet.cli(&["forward", "web", "--stdio", &format!("localhost:{port}")]);
    let answered = Process::feeding(&mut stdio(serve(digest)), "input")
        .wait()
        .exits(0);
    assert_eq!(
        (answered.stdout, answered.stderr),
        (sha256(b"input"), String::new())
    );

    let (listener, content) = (TcpListener::bind("127.0.0.1:0").unwrap(), noise(3 << 20));
    let mut cli = Process::spawn_with(
        stdio(listener.local_addr().unwrap().port()).stdin(Stdio::piped()),
        Some(Stdio::piped()),
    );
    let (mut server, mut stdin, mut said) = (
        listener.accept().unwrap().0,
        cli.child.stdin.take().unwrap(),
        String::new(),
    );
    server
        .write_all(b"first")
        .and_then(|()| server.shutdown(Shutdown::Write))
        .unwrap();
    cli.child
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut said)
        .unwrap();
    let mut heard = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| server.read_to_end(&mut heard).unwrap());
        stdin.write_all(&content).unwrap();
        drop(stdin);
    });
    assert!(said == "first" && heard == content);
    cli.wait().exits(0);
}

#[test]
fn a_forward_that_cannot_be_made_says_why() {
    let fleet = Fleet::start();
    let _agents = [
        fleet.join("web", &[]),
        fleet.join("vault", &["--access", "read-only"]),
    ];
    let taken = serve(echo).to_string();
    for (args, code, why) in [
        (&["web", "db:5432"][..], 2, "LOCAL:HOST:PORT"),
        (&["web", "--stdio", "22"], 2, "HOST:PORT"),
        (&["all", "0:localhost:1"], 2, "serves one node"),
        (&["web", &taken], 1, "cannot listen"),
        (&["web", "--reverse", &taken], 1, "cannot listen"),
        (&["vault", "0:localhost:1"], 1, "read-only"),
        (&["vault", "--reverse", "0:localhost:1"], 1, "read-only"),
    ] {
        fleet
            .drover(&[&["forward"], args].concat())
            .exits(code)
            .says(why);
    }
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_devices_browser_reaches_a_server_on_the_operators_machine() {
    let fleet = Fleet::start();
    let mut device = fleet.join_device("kiosk", &["--headless"]);
    let page = serve_page("<title>Dev server</title>");
    let server = page.trim_start_matches("http://").trim_end_matches('/');
    let mut forward = Forward::start(&fleet, &["kiosk", "--reverse", &format!("0:{server}")]);
    fleet
        .drover(&[
            "browser",
            "kiosk",
            "navigate",
            "--url",
            &format!("http://{}/", forward.address()),
        ])
        .exits(0)
        .says("Dev server");
    forward.cli.stop().exits(0);
    fleet
        .drover(&[
            "forward",
            "kiosk",
            "--reverse",
            &format!("0.0.0.0:0:{server}"),
        ])
        .exits(1)
        .says("loopback");
    fleet
        .drover(&["forward", "kiosk", &format!("0:{server}")])
        .exits(1)
        .says("is for a server");
    device.stop();
}
