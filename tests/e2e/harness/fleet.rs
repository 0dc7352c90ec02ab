//! A relay with a signed-in CLI, in a folder of its own.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Output, Process, binary, command, eventually, until};

pub const PASSWORD: &str = "correct horse battery";

/// An address that nothing else uses, so that a relay can be restarted on it. Port 0 would
/// give an ephemeral port, which any client could take in between.
pub fn own_address() -> SocketAddr {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let host = (std::process::id() % 4000 + 1) << 12 | NEXT.fetch_add(1, Ordering::Relaxed);
    (Ipv4Addr::from(127 << 24 | host), 28443).into()
}

pub struct Fleet {
    pub relay: Process,
    pub address: SocketAddr,
    /// The relay's ready line.
    pub ready: Value,
    /// Words to put before every command that runs beside the relay, such as `ip netns exec NAME`.
    prefix: Vec<String>,
    relay_args: Vec<String>,
    leader: Option<Process>,
    dir: TempDir,
}

/// A home's own relay for the LAN is no child of the test, and ends once that home is paired with
/// nothing. The folder itself may outlast the test, if a dying Chromium still writes to it.
impl Drop for Fleet {
    fn drop(&mut self) {
        for home in std::fs::read_dir(self.dir.path()).unwrap().flatten() {
            // Most homes have no such file.
            let _ = std::fs::remove_file(home.path().join("servers.json"));
        }
    }
}

impl Fleet {
    pub fn start() -> Self {
        Self::start_with(&["relay"])
    }

    /// `args` begin with `relay` or `up`.
    pub fn start_with(args: &[&str]) -> Self {
        Self::start_at(&[], own_address(), args)
    }

    pub fn start_at(prefix: &[&str], address: SocketAddr, args: &[&str]) -> Self {
        let owned = |words: &[&str]| {
            words
                .iter()
                .map(|word| (*word).to_owned())
                .collect::<Vec<_>>()
        };
        let relay_args = [
            owned(args),
            owned(&["--json", "--listen", &address.to_string()]),
        ]
        .concat();
        let relay = Process::spawn(&mut command("true"));
        let mut fleet = Self {
            relay,
            address,
            ready: Value::Null,
            prefix: owned(prefix),
            relay_args,
            leader: None,
            dir: tempfile::tempdir().unwrap(),
        };
        if let Ok(server) = std::env::var("DROVER_TEST_POSTGRES") {
            fleet.start_leader(&server, args);
        }
        fleet.start_relay();
        fleet
    }

    /// Under `tests/with-postgres` the test's relay is a follower in a cluster, and so passes
    /// everything on.
    fn start_leader(&mut self, server: &str, args: &[&str]) {
        let name = format!("t{}", drover_proto::ids::secret());
        Process::spawn(command("psql").args([
            &format!("{server}/postgres"),
            "-qc",
            &format!("CREATE DATABASE {name}"),
        ]))
        .wait()
        .exits(0);
        let mut shared = vec!["--database".to_owned(), format!("{server}/{name}")];
        shared.extend(
            (!args.contains(&"--public-url")).then(|| format!("--public-url={}", self.url())),
        );
        let mut leader = self.cli_in("leader", args);
        leader.args(&shared).args([
            "--json",
            "--no-http",
            "--listen",
            &own_address().to_string(),
        ]);
        self.leader
            .insert(Process::spawn(
                leader.env("DROVER_OWNER_PASSWORD", PASSWORD),
            ))
            .ready();
        self.relay_args.extend(shared);
    }

    /// In a cluster, with the leader's.
    pub fn log(&self) -> String {
        self.leader
            .iter()
            .chain([&self.relay])
            .map(Process::stderr)
            .collect()
    }

    /// The first column of each row in the relay's database, whichever kind that is.
    #[tokio::main(flavor = "current_thread")]
    pub async fn query(&self, sql: &'static str, values: &[&str]) -> Vec<String> {
        macro_rules! fetch {
            ($kind:ty, $url:expr) => {{
                let select = values
                    .iter()
                    .fold(sqlx::query_scalar(sql), |select, value| select.bind(value));
                select
                    .fetch_all(&mut <$kind as sqlx::Connection>::connect($url).await.unwrap())
                    .await
                    .unwrap()
            }};
        }
        match self
            .relay_args
            .iter()
            .find(|word| word.starts_with("postgres://"))
        {
            Some(url) => fetch!(sqlx::PgConnection, url),
            None => fetch!(
                sqlx::SqliteConnection,
                &format!(
                    "sqlite:{}?mode=ro",
                    self.path("home/relay/relay.db").display()
                )
            ),
        }
    }

    /// Starts the relay again, after it has been killed or stopped.
    pub fn start_relay(&mut self) {
        self.relay = Process::spawn(
            self.cli(&[])
                .args(&self.relay_args)
                .env("DROVER_OWNER_PASSWORD", PASSWORD),
        );
        self.ready = self.relay.ready();
    }

    pub fn restart_relay_with(&mut self, flags: &[String]) {
        self.relay.stop();
        self.relay_args.extend_from_slice(flags);
        self.start_relay();
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub fn fingerprint(&self) -> &str {
        self.ready["ca_fingerprint"].as_str().unwrap()
    }

    /// The relay's home is `home`, and each node's is its name.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A file that a command has written; empty if it has not.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Waits for a command to write a line.
    #[track_caller]
    pub fn await_line(&self, name: &str) -> String {
        eventually(&format!("{name} is written"), || {
            Some(self.read(name)).filter(|text| text.ends_with('\n'))
        })
    }

    /// Shell that waits for [`Self::open_gate`], or for the test to be over.
    pub fn gate(&self) -> String {
        format!(
            "while [ -d {0} ] && [ ! -e {0}/gate ]; do sleep 0.05; done",
            self.dir.path().display()
        )
    }

    pub fn open_gate(&self) {
        fs::write(self.path("gate"), "").unwrap();
    }

    /// One of Drover's binaries with the given home. It, and the commands that it runs as
    /// a node, start in this fleet's folder.
    pub fn program(&self, prefix: &[String], name: &str, home: &str) -> Command {
        let mut words = prefix.iter().map(PathBuf::from).chain([binary(name)]);
        let mut command = command(words.next().unwrap());
        command
            .args(words)
            .env("HOME", self.dir.path())
            .env("DROVER_HOME", self.path(home))
            .current_dir(self.dir.path());
        command
    }

    pub fn cli_in(&self, home: &str, args: &[&str]) -> Command {
        let mut command = self.program(&self.prefix, "drover", home);
        command.args(args);
        command
    }

    pub fn cli(&self, args: &[&str]) -> Command {
        self.cli_in("home", args)
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(&mut self.cli(args))
    }

    #[track_caller]
    pub fn drover(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    #[track_caller]
    pub fn drover_in(&self, home: &str, args: &[&str]) -> Output {
        Process::spawn(&mut self.cli_in(home, args)).wait()
    }

    /// Signs another home in, as from a laptop.
    #[track_caller]
    pub fn login(&self, home: &str, url: &str, password: &str) -> Output {
        let args = [
            "login",
            url,
            "--ca-fingerprint",
            self.fingerprint(),
            "--password-stdin",
        ];
        Process::feeding(&mut self.cli_in(home, &args), password).wait()
    }

    /// Adds a person with [`PASSWORD`] and no rights, and signs in the home of that name as them.
    #[track_caller]
    pub fn add_person(&self, name: &str) {
        Process::feeding(
            &mut self.cli(&["people", "add", name, "--password-stdin"]),
            PASSWORD,
        )
        .wait()
        .exits(0);
        self.login_as(name, name, PASSWORD, &[]).exits(0);
    }

    #[track_caller]
    pub fn login_as(&self, home: &str, user: &str, password: &str, flags: &[&str]) -> Output {
        let args = [
            "login",
            &self.url(),
            "--ca-fingerprint",
            self.fingerprint(),
            "--user",
            user,
            "--password-stdin",
        ];
        Process::feeding(self.cli_in(home, &args).args(flags), password).wait()
    }

    /// Runs a shell script with `--json`.
    #[track_caller]
    pub fn run(&self, selector: &str, flags: &[&str], script: &str) -> Output {
        self.drover(&[&["--json", "run", selector], flags, &["--", script]].concat())
    }

    /// Starts a shell script and returns its job's id.
    #[track_caller]
    pub fn detach(&self, selector: &str, flags: &[&str], script: &str) -> String {
        self.run(selector, &[flags, &["--detach"]].concat(), script)
            .exits(0)
            .json()["job"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn await_job(&self, job: &str) -> Output {
        self.drover(&["--json", "job", job, "--wait"])
    }

    #[track_caller]
    pub fn invite(&self, flags: &[&str]) -> String {
        self.drover(&[&["--json", "invite"], flags].concat())
            .exits(0)
            .json()["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// `drover-agent` with the home `home`, not yet started.
    pub fn agent(&self, home: &str, flags: &[&str]) -> Command {
        let mut command = self.program(&[], "drover-agent", home);
        command.arg("--json").args(flags);
        command
    }

    /// Starts an agent and waits until it is linked.
    #[track_caller]
    pub fn start_agent(&self, home: &str, flags: &[&str]) -> Process {
        let mut agent = Process::spawn(&mut self.agent(home, flags));
        agent.ready();
        agent
    }

    /// Invites and starts a new server.
    #[track_caller]
    pub fn join(&self, name: &str, flags: &[&str]) -> Process {
        self.start_agent(
            name,
            &[&["--join", &self.invite(&[]), "--name", name], flags].concat(),
        )
    }

    /// Invites and starts a new device, beside the relay.
    #[track_caller]
    pub fn join_device(&self, name: &str, flags: &[&str]) -> Process {
        let mut device = self.cli_in(
            name,
            &[
                "--json",
                "device",
                "--join",
                &self.invite(&[]),
                "--name",
                name,
            ],
        );
        let mut device = Process::spawn(device.args(flags));
        device.ready();
        device
    }

    /// Starts a device that serves Kelpie's protocol on loopback, where it is not advertised.
    #[track_caller]
    pub fn start_lan_device(&self, home: &str, flags: &[&str]) -> (Process, SocketAddr) {
        let mut device = Process::spawn(
            self.cli_in(
                home,
                &["--json", "device", "--lan", "--lan-address", "127.0.0.1"],
            )
            .args(flags),
        );
        let address = device.ready()["lan"]
            .as_str()
            .unwrap()
            .trim_start_matches("http://")
            .parse()
            .unwrap();
        (device, address)
    }

    /// As `drover nodes` lists it; null if it does not.
    pub fn node(&self, name: &str) -> Value {
        self.drover(&["--json", "nodes", name]).json()["nodes"][0].clone()
    }

    #[track_caller]
    pub fn await_node(&self, name: &str, field: &str, value: &str) {
        until(&format!("{name}'s {field} is {value}"), || {
            self.node(name)[field] == value
        });
    }
}
