//! Removes what Drover has put on a machine, by name, and so nothing else. What its jobs changed
//! stays.

use std::{
    fs, io,
    io::IsTerminal,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use drover_host::{
    AGENT_HOME, DEVICE_HOME, HomeOption, RELAY_HOME, SETTINGS, output, private_file,
};
use drover_ops::change::ServiceVerb;
use drover_platform::{current, packages::PackageFormat, users};
use drover_proto::{ErrorCode, text::inert_line, v1::Problem};
use serde_json::json;

const SERVICES: [&str; 3] = [
    "drover-agent.service",
    "drover-device.service",
    "drover-relay.service",
];
const PACKAGES: [&str; 2] = ["drover-agent", "drover"];
/// All that a home can hold.
const IN_A_HOME: [&str; 16] = [
    "relay",
    "server",
    "device",
    "bridge",
    "browsers",
    "lan",
    "models",
    "sign-ins.json",
    "sign-ins.lock",
    "paired.json",
    "servers.json",
    "audit-heads.json",
    "update.json",
    "relay.toml",
    "agent.toml",
    "device.toml",
];
/// What the pasted line or a tarball puts in /usr/local, besides units and man pages.
const UNPACKED: [&str; 12] = [
    "bin/drover",
    "bin/drover-agent",
    "bin/drover-agent.new",
    "lib/drover",
    "share/doc/drover",
    "share/doc/drover-agent",
    "share/bash-completion/completions/drover",
    "share/bash-completion/completions/drover-agent",
    "share/zsh/vendor-completions/_drover",
    "share/zsh/vendor-completions/_drover-agent",
    "share/fish/vendor_completions.d/drover.fish",
    "share/fish/vendor_completions.d/drover-agent.fish",
];
const MAN_PAGES: &str = "/usr/local/share/man/man1";
const IN_SETTINGS: [&str; 6] = [
    "relay.toml",
    "agent.toml",
    "device.toml",
    "relay.env",
    "agent.env",
    "device.env",
];

#[derive(clap::Args)]
#[command(
    after_help = "As root it removes the services, their homes and settings, and the programs. \
                  With --home, or as another user, it removes only that home. What jobs have \
                  changed stays, and can no longer be undone."
)]
pub struct Cleanup {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only list what would go
    #[arg(long)]
    dry_run: bool,
}

#[derive(Default)]
struct Installation {
    services: Vec<String>,
    /// The lockout guards among the services.
    guards: Vec<String>,
    packages: Vec<(&'static str, &'static dyn PackageFormat)>,
    paths: Vec<PathBuf>,
    /// They go only if nothing else is in them.
    folders: Vec<PathBuf>,
}

impl Cleanup {
    pub fn run(self, home: &HomeOption, json: bool) -> anyhow::Result<()> {
        let mut found = Installation::default();
        found.add_home(home.resolve(&[])?);
        if home.home.is_none() && users::is_root() {
            found.add_system();
        }
        let list = found.describe();
        if !json {
            for line in &list {
                eprintln!("  {}", inert_line(line));
            }
        }
        if !list.is_empty() && !self.dry_run {
            let declined = Problem::new(
                ErrorCode::ApprovalRequired,
                "nothing was removed; answer yes, or add --yes",
            );
            ensure!(self.yes || !json && is_confirmed()?, declined);
            found.remove()?;
        }
        if json {
            let key = if self.dry_run { "found" } else { "removed" };
            output::print_json(&json!({ key: list }))?;
        } else if list.is_empty() {
            eprintln!("Nothing of Drover's is here.");
        } else if self.dry_run {
            eprintln!("That would be removed.");
        } else {
            eprintln!(
                "That is removed. A relay lists a node as offline until `drover revoke NAME`."
            );
        }
        Ok(())
    }
}

fn is_confirmed() -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    eprint!("Remove all that, with its keys, history and backups, for good? [y/N] ");
    Ok(io::stdin()
        .lines()
        .next()
        .transpose()?
        .is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}

impl Installation {
    fn add(&mut self, folder: &Path, names: &[&str]) {
        self.paths.extend(
            names
                .iter()
                .map(|name| folder.join(name))
                .filter(|path| path.symlink_metadata().is_ok()),
        );
    }

    /// `server` and `models` are common names, so a folder that shows no sign of Drover is left
    /// alone.
    fn add_home(&mut self, home: PathBuf) {
        let signs = [
            "sign-ins.json",
            "paired.json",
            "servers.json",
            "relay/lock",
            "server/lock",
            "device/lock",
        ];
        if signs.iter().any(|sign| home.join(sign).exists()) || home.ends_with(".drover") {
            let is_foreign = |name: &str| {
                ["relay", "server", "device"].contains(&name)
                    && !home.join(name).join("lock").exists()
            };
            self.add(
                &home,
                &IN_A_HOME
                    .into_iter()
                    .filter(|name| !is_foreign(name))
                    .collect::<Vec<_>>(),
            );
            self.folders.push(home);
        }
    }

    fn add_system(&mut self) {
        self.add_services();
        self.add(Path::new("/"), &[RELAY_HOME, AGENT_HOME, DEVICE_HOME]);
        self.add(Path::new(SETTINGS), &IN_SETTINGS);
        self.folders.push(SETTINGS.into());
        self.add(Path::new("/usr/local"), &UNPACKED);
        self.add(Path::new("/usr/local/lib/systemd/system"), &SERVICES);
        self.add_man_pages();
        for format in current::release_formats() {
            for package in PACKAGES {
                if format.has(package) {
                    self.packages.push((package, format));
                }
            }
        }
    }

    fn add_services(&mut self) {
        let exists = |name: &String| {
            current::services()
                .read(name)
                .is_ok_and(|service| service.exists)
        };
        self.guards = current::init()
            .guards()
            .into_iter()
            .filter(exists)
            .collect();
        self.services = SERVICES
            .map(str::to_owned)
            .into_iter()
            .filter(exists)
            .collect();
        self.services.extend(self.guards.iter().cloned());
        for service in self.services.clone() {
            self.add(
                current::service_files().admin_folder(),
                &[&service, &format!("{service}.d")],
            );
        }
    }

    fn add_man_pages(&mut self) {
        let Ok(pages) = fs::read_dir(MAN_PAGES) else {
            return;
        };
        let is_ours = |name: &str| {
            name == "drover.1.gz" || name.starts_with("drover-") && name.ends_with(".1.gz")
        };
        for page in pages.flatten() {
            if page.file_name().to_str().is_some_and(is_ours) {
                self.paths.push(page.path());
            }
        }
    }

    fn describe(&self) -> Vec<String> {
        let services = self
            .services
            .iter()
            .map(|service| format!("the service {service}"));
        let packages = self
            .packages
            .iter()
            .map(|(package, _)| format!("the package {package}"));
        services
            .chain(packages)
            .chain(self.paths.iter().map(|path| path.display().to_string()))
            .collect()
    }

    fn check_unused(&self) -> anyhow::Result<()> {
        ensure!(
            self.guards.is_empty(),
            Problem::new(
                ErrorCode::Busy,
                "a protected change is under way, and could not be undone; wait until it has ended"
            )
        );
        let is_service = |path: &&PathBuf| {
            [RELAY_HOME, AGENT_HOME, DEVICE_HOME]
                .iter()
                .any(|home| path.as_path() == Path::new(home))
        };
        for folder in self
            .paths
            .iter()
            .filter(|path| !is_service(path) && path.join("lock").exists())
        {
            let why = format!(
                "a process is using {}; stop it first, so that nothing is half removed",
                folder.display()
            );
            private_file::lock(folder)?.ok_or_else(|| Problem::new(ErrorCode::HomeInUse, why))?;
        }
        Ok(())
    }

    fn remove(self) -> anyhow::Result<()> {
        self.check_unused()?;
        let services = current::services();
        for service in &self.services {
            services.act(ServiceVerb::Stop, service)?;
            services.act(ServiceVerb::Disable, service)?;
        }
        for (package, format) in &self.packages {
            format.purge(package)?;
        }
        for path in &self.paths {
            let removed = match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs::remove_dir_all(path),
                Ok(_) => fs::remove_file(path),
                Err(_) => Ok(()),
            };
            removed.with_context(|| format!("cannot remove {}", path.display()))?;
        }
        for folder in &self.folders {
            // This fails for a folder that holds something else, which is to stay.
            let _ = fs::remove_dir(folder);
        }
        if !self.services.is_empty() {
            services.reread_definitions()?;
        }
        Ok(())
    }
}
