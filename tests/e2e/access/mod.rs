//! Roles, tokens, approvals and the audit log, with several people at their own CLIs.

mod approvals;
mod audit;
mod invites;
mod private;
mod roles;
mod table;
mod tokens;

use std::{ops::Deref, process::Command};

use serde_json::Value;

use crate::harness::{Fleet, Output, Process};

/// `web-1` is in production and `web-2` in staging, by an admin's word.
struct Team {
    servers: crate::harness::Servers,
}

impl Team {
    /// Each person has a home of their name, and the grant that follows it, if any.
    fn start(people: &[&str]) -> Self {
        let team = Self {
            servers: crate::harness::Servers::start(2),
        };
        team.admin("label web-1 env=prod").exits(0);
        team.admin("label web-2 env=staging").exits(0);
        for person in people {
            team.add_person(person.split(' ').next().unwrap());
            if person.contains(' ') {
                team.admin(&format!("grant {person}")).exits(0);
            }
        }
        team
    }

    /// Runs a command line with `--json`. A `who` that is a token is given as one, from an empty
    /// home.
    fn command(&self, who: &str, line: &str) -> Command {
        let is_token = who.starts_with("drover_token");
        let mut command = self.cli_in(if is_token { "ci" } else { who }, &["--json"]);
        command
            .args(shlex::split(line).unwrap())
            .envs(is_token.then_some(("DROVER_TOKEN", who)));
        command
    }

    fn begins(&self, who: &str, line: &str) -> Process {
        Process::spawn(&mut self.command(who, line))
    }

    #[track_caller]
    fn by(&self, who: &str, line: &str) -> Output {
        self.begins(who, line).wait()
    }

    #[track_caller]
    fn admin(&self, line: &str) -> Output {
        self.by("home", line)
    }

    #[track_caller]
    fn token(&self, who: &str, flags: &str) -> String {
        self.by(who, &format!("token create {flags}"))
            .exits(0)
            .json()["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// One field of each item that a command lists.
    #[track_caller]
    fn listed(&self, who: &str, line: &str, list: &str, field: &str) -> Vec<String> {
        let items: Value = self.by(who, line).exits(0).json()[list].take();
        items
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item[field].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    fn seen_by(&self, who: &str) -> String {
        self.listed(who, "nodes", "nodes", "name").join(" ")
    }

    /// A server that links by the person's own sign-in.
    fn bring(&self, who: &str, name: &str) -> Process {
        self.start_agent(who, &["--sign-in", &self.url(), "--name", name])
    }
}

impl Deref for Team {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.servers.fleet
    }
}
