//! A relay on a machine of its own, and a switch into which other machines are plugged.

use std::{cell::Cell, process::Command};

use super::Machine;
use crate::harness::{Fleet, Output, PASSWORD, Process};

pub const RELAY_IP: &str = "192.0.2.1";
pub const RELAY_NAME: &str = "relay.test";
pub const RELAY_URL: &str = "https://relay.test:8443";

pub struct Site {
    /// Its CLI runs on the relay's machine, over loopback.
    pub fleet: Fleet,
    pub relay: Machine,
    last_host: Cell<u8>,
}

impl Site {
    pub fn start() -> Self {
        Self::start_with_env(&[])
    }

    /// The relay and its CLI get each `NAME=VALUE`.
    pub fn start_with_env(env: &[&str]) -> Self {
        let relay = Machine::new();
        // A bridge would otherwise change its hardware address as ports come.
        relay.sh(&format!(
            "ip link add name lan address 02:00:00:00:00:01 up type bridge; ip address add \
             {RELAY_IP}/24 dev lan"
        ));
        relay.set_hosts(&format!("127.0.0.1 {RELAY_NAME}"));
        let prefix = relay.prefix();
        let prefix: Vec<&str> = prefix
            .iter()
            .map(String::as_str)
            .chain(["env"])
            .chain(env.iter().copied())
            .collect();
        let fleet = Fleet::start_at(
            &prefix,
            ([0, 0, 0, 0], 8443).into(),
            &["relay", "--public-url", RELAY_URL],
        );
        Self {
            fleet,
            relay,
            last_host: Cell::new(9),
        }
    }

    /// A machine that is on the network and knows the relay's name.
    pub fn machine(&self) -> Machine {
        let machine = Machine::new();
        self.plug(&machine);
        machine.set_hosts(&format!("{RELAY_IP} {RELAY_NAME}"));
        machine
    }

    /// Gives a machine an `eth0`, and returns its address.
    pub fn plug(&self, machine: &Machine) -> String {
        let (host, pid) = (self.last_host.get() + 1, machine.pid());
        self.last_host.set(host);
        self.relay.sh(&format!(
            "ip link add name port{host} master lan up type veth peer name eth0 netns {pid}"
        ));
        // Chromium drops its requests whenever a link or an address changes. So the link must be up
        // before anything starts, with no IPv6 address of its own making that would come later.
        machine.sh(&format!(
            "ip link set eth0 addrgenmode none; ip address add 192.0.2.{host}/24 dev eth0
            ip link set eth0 up; until ip link show eth0 | grep -q 'state UP'; do sleep 0.05; done"
        ));
        format!("192.0.2.{host}")
    }

    /// `drover-agent` with the home `name`, not yet started.
    pub fn agent(&self, prefix: &[String], name: &str, flags: &[&str]) -> Command {
        let mut command = self.fleet.program(prefix, "drover-agent", name);
        command.args(["--json", "--name", name]).args(flags);
        command
    }

    /// Starts an agent and waits until it is linked.
    #[track_caller]
    pub fn start_agent(&self, prefix: &[String], name: &str, flags: &[&str]) -> Process {
        let mut agent = Process::spawn(&mut self.agent(prefix, name, flags));
        agent.ready();
        agent
    }

    /// Invites and starts a new server.
    #[track_caller]
    pub fn join(&self, machine: &Machine, name: &str, flags: &[&str]) -> Process {
        self.start_agent(
            &machine.prefix(),
            name,
            &[&["--join", &self.fleet.invite(&[])], flags].concat(),
        )
    }

    /// The CLI with the home `laptop`, not yet started.
    pub fn cli(&self, prefix: &[String], args: &[&str]) -> Command {
        let mut command = self.fleet.program(prefix, "drover", "laptop");
        command.args(args);
        command
    }

    #[track_caller]
    pub fn drover(&self, prefix: &[String], args: &[&str]) -> Output {
        Process::spawn(&mut self.cli(prefix, args)).wait()
    }

    #[track_caller]
    pub fn login(&self, prefix: &[String]) -> Output {
        let args = [
            "login",
            RELAY_URL,
            "--ca-fingerprint",
            self.fleet.fingerprint(),
            "--password-stdin",
        ];
        Process::feeding(&mut self.cli(prefix, &args), PASSWORD).wait()
    }

    /// A script that adds a line to `runs`, prints `before`, waits at the gate and prints `after`.
    pub fn gated_script(&self) -> String {
        format!(
            "echo before; echo once >>runs; {}; echo after",
            self.fleet.gate()
        )
    }

    /// Checks that the job of [`Self::gated_script`] ran once and that all its output came.
    #[track_caller]
    pub fn assert_ran_once(&self, job: &str) {
        assert_eq!(
            self.fleet.await_job(job).exits(0).result()["stdout"],
            "before\nafter\n"
        );
        assert_eq!(self.fleet.read("runs"), "once\n");
    }

    /// The message of a note that the node list has on a node.
    pub fn note(&self, node: &str, code: &str) -> Option<String> {
        let node = self.fleet.node(node);
        let note = node["notes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|note| note["code"] == code)?;
        Some(note["message"].as_str().unwrap().to_owned())
    }
}
