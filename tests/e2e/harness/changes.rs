//! Servers to make changes on. Each has a folder of its own, which `{{node}}` picks.

use std::{fs, path::PathBuf};

use super::{Fleet, Output, Process};

impl Fleet {
    /// Makes a change with `--json --yes`.
    #[track_caller]
    pub fn change(&self, args: &[&str]) -> Output {
        self.drover(&[&["--json"], args, &["--yes"]].concat())
    }

    /// Starts a change and returns its job's id.
    #[track_caller]
    pub fn begin(&self, args: &[&str]) -> String {
        self.change(&[args, &["--detach"]].concat()).exits(0).job()
    }

    /// Saves a plan and returns its path.
    pub fn plan(&self, yaml: &str) -> String {
        fs::write(self.path("plan.yaml"), yaml).unwrap();
        self.path("plan.yaml").display().to_string()
    }

    #[track_caller]
    pub fn job(&self, job: &str) -> Output {
        self.drover(&["--json", "job", job])
    }
}

pub struct Servers {
    pub agents: Vec<Process>,
    pub fleet: Fleet,
}

impl Servers {
    /// `web-1` and so on.
    pub fn start(count: usize) -> Self {
        let mut servers = Self {
            fleet: Fleet::start(),
            agents: Vec::new(),
        };
        (0..count).for_each(|_| servers.add(&[]));
        servers
    }

    pub fn add(&mut self, flags: &[&str]) {
        let number = self.agents.len() + 1;
        fs::create_dir_all(self.file(number, "")).unwrap();
        self.agents
            .push(self.fleet.join(&format!("web-{number}"), flags));
    }

    pub fn file(&self, node: usize, name: &str) -> PathBuf {
        self.fleet.path(&format!("disks/web-{node}/{name}"))
    }

    /// The path that means this file on each node.
    pub fn each(&self, name: &str) -> String {
        self.fleet
            .path(&format!("disks/{{{{node}}}}/{name}"))
            .display()
            .to_string()
    }

    /// Gives each node the next of `contents`.
    pub fn put(&self, name: &str, contents: &[&str]) {
        (1..)
            .zip(contents)
            .for_each(|(node, content)| fs::write(self.file(node, name), content).unwrap());
    }

    /// What each node has; `-` for no file.
    pub fn contents(&self, name: &str) -> Vec<String> {
        (1..=self.agents.len())
            .map(|node| fs::read_to_string(self.file(node, name)).unwrap_or("-".into()))
            .collect()
    }

    /// The names in the first node's folder.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.file(1, folder)).unwrap();
        let mut names: Vec<String> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// `drover file all ACTION PATH FLAGS --json --yes`.
    #[track_caller]
    pub fn change_file(&self, action: &str, name: &str, flags: &[&str]) -> Output {
        self.fleet
            .change(&[&["file", "all", action, &self.each(name)], flags].concat())
    }
}
