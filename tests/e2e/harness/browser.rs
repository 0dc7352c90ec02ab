//! A person who signs in with real Chromium.

use std::process::Command;

use serde_json::json;

use super::{Fleet, Output, Process, eventually, node_script};

#[derive(Default)]
pub struct Visit<'a> {
    /// Their subject at the provider, or with a password their name at the relay.
    pub account: &'a str,
    pub password: Option<&'a str>,
    pub refuses: bool,
    /// Words to put before the browser, such as `env HTTPS_PROXY=URL`.
    pub prefix: &'a [String],
}

impl<'a> Visit<'a> {
    pub fn by(account: &'a str) -> Self {
        Self {
            account,
            ..Self::default()
        }
    }

    /// Signs a home in by device code, or with `--browser` among the flags by redirect.
    #[track_caller]
    pub fn login(&self, fleet: &Fleet, home: &str, flags: &[&str]) -> Output {
        let mut login = fleet.cli_in(
            home,
            &[
                "login",
                &fleet.url(),
                "--ca-fingerprint",
                fleet.fingerprint(),
            ],
        );
        self.finish(login.args(flags))
    }

    /// Runs any `drover login`, and does what it asks for.
    #[track_caller]
    pub fn finish(&self, login: &mut Command) -> Output {
        let mut login = Process::spawn(login);
        self.answer(&mut login);
        login.wait()
    }

    /// Opens the address that the process prints, enters any code, and returns the text of the
    /// pages.
    #[track_caller]
    pub fn answer(&self, process: &mut Process) -> String {
        let (address, code) = eventually("it prints an address", || {
            assert!(process.is_running(), "it has exited");
            let said = process.stderr();
            let address = said
                .lines()
                .find_map(|line| line.strip_prefix("  https://"))?;
            let code = said
                .split_once("enter the code ")
                .and_then(|(_, rest)| rest.lines().next());
            Some((format!("https://{address}"), code.map(str::to_lowercase)))
        });
        let answer = if self.refuses { "Refuse" } else { "Allow" };
        let visit = json!({
            "address": address, "code": code, "account": self.account, "password": self.password, "answer": answer,
        });
        Process::spawn(node_script(self.prefix, "browser.js").arg(visit.to_string()))
            .wait()
            .exits(0)
            .stdout
    }
}
