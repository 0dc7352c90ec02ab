//! Named browsers on this machine. Each is a device with a home of its own that serves only
//! loopback.

use std::{path::Path, process::Stdio, time::Duration};

use anyhow::{Context, bail};
use drover_host::private_file;
use drover_lan::client::{self as lan, Device};
use drover_proto::{ErrorCode, names::check_name, v1::Problem};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::show::{self, Format};

const POLL: Duration = Duration::from_millis(25);
const START_STOP_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  drover local launch shop --headless
  drover browser shop navigate --url https://example.com
  drover local stop shop")]
pub enum Command {
    /// Start a browser in the background; it keeps its profile and tabs under its name
    Launch {
        /// The browser's name
        name: String,
        /// Run it without a window, as it does anyway when there is no display
        #[arg(long)]
        headless: bool,
        /// Let pages of this scheme be opened besides http and https, such as `file`; repeatable
        #[arg(long, value_name = "SCHEME")]
        allow_scheme: Vec<String>,
    },
    /// Close a browser
    Stop {
        /// The browser's name
        name: String,
    },
    /// Close a browser and delete its profile
    Remove {
        /// The browser's name
        name: String,
    },
    /// List the browsers
    List,
}

fn find(lan: &lan::Client, name: &str) -> Option<Device> {
    lan.locals()
        .into_iter()
        .find(|local| local.name.eq_ignore_ascii_case(name))
}

fn describe(local: &Device) -> serde_json::Value {
    let state = if local.addresses.is_empty() {
        "stopped"
    } else {
        "running"
    };
    json!({
        "name": local.name,
        "state": state,
        "address": local.addresses.first(),
        "folder": local.local,
    })
}

pub async fn run(home: &Path, subcommand: Command, format: Format) -> anyhow::Result<()> {
    let lan = lan::Client::new(home);
    match subcommand {
        Command::List => {
            let rows: Vec<_> = lan.locals().iter().map(describe).collect();
            let none = "There is none; `drover local launch NAME` starts one.";
            show::lists::records(
                "browsers",
                &rows,
                &["name", "state", "address"],
                none,
                format,
            )?;
        }
        Command::Launch {
            name,
            headless,
            allow_scheme,
        } => {
            let mut flags: Vec<String> = allow_scheme
                .iter()
                .map(|scheme| format!("--allow-scheme={scheme}"))
                .collect();
            if headless {
                flags.push("--headless".to_owned());
            }
            let local = launch(&lan, &name, flags).await?;
            let line = format!("{name} is running. Try: drover browser {name} get-tabs");
            format.print(&describe(&local), &line)?;
        }
        Command::Stop { name } => print_state(&stop(&lan, &name).await?, "stopped", format)?,
        Command::Remove { name } => {
            let local = stop(&lan, &name).await?;
            std::fs::remove_dir_all(lan.local_homes().join(&local.name))
                .context("cannot delete its profile")?;
            print_state(&local, "removed", format)?;
        }
    }
    Ok(())
}

fn print_state(local: &Device, state: &str, format: Format) -> std::io::Result<()> {
    format.print(
        &json!({"name": local.name, "state": state}),
        &format!("{} is {state}.", local.name),
    )
}

async fn launch(lan: &lan::Client, name: &str, flags: Vec<String>) -> anyhow::Result<Device> {
    check_name(name)?;
    let running = || find(lan, name).filter(|local| !local.addresses.is_empty());
    if let Some(local) = running() {
        return Ok(local);
    }
    let name = find(lan, name).map_or(name.to_owned(), |local| local.name);
    let home = lan.local_homes().join(&name);
    let mut device = spawn_device(&home, &name, flags)?;
    let starting = async {
        while device.try_wait()?.is_none() {
            if let Some(local) = running() {
                return Ok(Some(local));
            }
            sleep(POLL).await;
        }
        anyhow::Ok(None)
    };
    if let Some(local) = timeout(START_STOP_TIMEOUT, starting)
        .await
        .unwrap_or(Ok(None))?
    {
        return Ok(local);
    }
    // It has usually exited by itself.
    let _ = device.kill().await;
    let log = std::fs::read_to_string(home.join("log")).unwrap_or_default();
    bail!(
        "{name} did not start: {}",
        log.trim().trim_start_matches("error: ")
    )
}

fn spawn_device(
    home: &Path,
    name: &str,
    flags: Vec<String>,
) -> std::io::Result<tokio::process::Child> {
    let program = std::env::current_exe()?;
    private_file::create_dir(home)?;
    // This file is there only after a killed run. With it, looking for the new process would
    // contend with that for its lock.
    let _ = std::fs::remove_file(home.join("device/readiness.json"));
    tokio::process::Command::new(program)
        .args(["device", "--lan", "--lan-address=127.0.0.1", "--port=0"])
        .args(["--name", name, "--home"])
        .arg(home)
        .args(flags)
        .env_remove("DROVER_JOIN")
        // In a group of its own, it outlives this command and its terminal's Ctrl-C.
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(std::fs::File::create(home.join("log"))?)
        .spawn()
}

async fn stop(lan: &lan::Client, name: &str) -> anyhow::Result<Device> {
    if let Some(local) = find(lan, name)
        && let Some(dir) = &local.local
    {
        stop_process(dir).await?;
        return Ok(local);
    }
    let why = format!("there is no local browser `{name:.80}`; `drover local list` shows them");
    bail!(Problem::new(ErrorCode::NoMatch, why))
}

async fn stop_process(dir: &Path) -> anyhow::Result<()> {
    let is_held = || dir.exists() && matches!(private_file::lock(dir), Ok(None));
    if is_held() {
        drover_runtime::ask_executor(dir, json!({"order": "exit"})).await?;
    }
    let stopping = async {
        while is_held() {
            sleep(POLL).await;
        }
    };
    timeout(START_STOP_TIMEOUT, stopping)
        .await
        .context("it has not exited; end its process")
}
