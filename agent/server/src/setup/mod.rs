//! Puts Drover on a machine as a service, and takes it off again.

mod cleanup;

use std::{
    fs,
    io::{self, IsTerminal},
    path::Path,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::CommandFactory;
pub use cleanup::Cleanup;
use drover_host::{AGENT_HOME, HomeOption, SETTINGS, config, private_file, process};
use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, time::rough, v1::Problem};
use drover_runtime::OwnerCommand;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{Server, command_line::Cli, system::systemd};

const SERVICE: &str = "drover-agent.service";
const UNIT: &str = include_str!("../../../../deploy/systemd/drover-agent.service");
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];
const LINK_TIMEOUT: Duration = Duration::from_secs(45);

/// The token is used up here, so that the service never has it. A second run changes nothing.
pub async fn install(
    home: &HomeOption,
    mut node: drover_runtime::Options,
    json: bool,
) -> anyhow::Result<()> {
    ensure!(
        home.home.is_none(),
        Problem::invalid(format!(
            "the service's home is {AGENT_HOME}; leave out --home and DROVER_HOME"
        ))
    );
    ensure!(
        node.config.config.is_none() && node.transport == Default::default(),
        Problem::invalid(format!(
            "the service reads {SETTINGS}/agent.toml; set it there, and leave out --config and \
             --transport"
        ))
    );
    ensure!(
        systemd::can_guard(),
        Problem::invalid(
            "this needs root and systemd; use sudo, or start `drover-agent --join TOKEN` by your \
             own means"
        )
    );
    if node.join.is_none() && node.sign_in.is_none() && !io::stdin().is_terminal() {
        node.join = Some(io::read_to_string(io::Read::take(io::stdin(), 1 << 16))?)
            .filter(|text| !text.trim().is_empty());
    }
    let home = Path::new(AGENT_HOME);
    let has_unit = systemd::reread_units()
        .and_then(|()| systemd::Unit::read(SERVICE))?
        .exists();
    if drover_runtime::admitted_name(&home.join("server"), &node)?.is_none() {
        if has_unit {
            systemd::order(ServiceVerb::Stop, SERVICE)?;
        }
        join(home, node).await?;
    }
    write_files(has_unit).context("cannot write the service's files")?;
    systemd::reread_units()?;
    systemd::order(ServiceVerb::Enable, SERVICE)
        .and_then(|()| systemd::order(ServiceVerb::Start, SERVICE))?;

    let is_linked = async || {
        OwnerCommand::Status
            .act(home)
            .await
            .is_ok_and(|nodes| nodes.iter().any(|node| node.transport.is_some()))
    };
    let linking = async {
        // To ask before the service has taken its lock could keep it from that.
        while !(home.join("server/owner.sock").exists() && is_linked().await) {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(LINK_TIMEOUT, linking).await.context(
        "the service has not linked; see `drover-agent status` and `journalctl -u drover-agent`",
    )?;
    OwnerCommand::Status.run(home, json).await
}

async fn join(home: &Path, node: drover_runtime::Options) -> anyhow::Result<()> {
    process::start_logging_at(tracing::Level::WARN)?;
    let ending = CancellationToken::new();
    let linked = ending.clone();
    let joining = timeout(
        LINK_TIMEOUT,
        drover_runtime::run::<Server>(home, node, Default::default(), ending, move |_| {
            linked.cancel()
        }),
    );
    let late = || {
        Problem::new(
            ErrorCode::Unreachable,
            format!(
                "no link within {}; `drover-agent doctor` says why",
                rough(LINK_TIMEOUT)
            ),
        )
    };
    joining.await.map_err(|_| late())??;
    Ok(fs::remove_file(home.join("server/owner.sock"))?)
}

fn write_files(has_unit: bool) -> io::Result<()> {
    let (settings, unit) = (Path::new(SETTINGS), Path::new(systemd::UNITS).join(SERVICE));
    if !has_unit {
        let program = systemd::quote(&std::env::current_exe()?.to_string_lossy());
        fs::write(unit, UNIT.replace("/usr/bin/drover-agent", &program))?;
    }
    fs::create_dir_all(settings)?;
    if !settings.join("agent.toml").exists() {
        private_file::write(
            &settings.join("agent.toml"),
            config::template("agent", &Cli::command()).as_bytes(),
        )?;
    }
    // The node has joined by this proxy, and so its service needs it too. It may hold a password.
    let line = |name: &&str| {
        std::env::var(name)
            .ok()
            .map(|value| format!("{name}={value:?}\n"))
    };
    let proxy: String = PROXY_VARIABLES.iter().filter_map(line).collect();
    if !proxy.is_empty() && !settings.join("agent.env").exists() {
        private_file::write(&settings.join("agent.env"), proxy.as_bytes())?;
    }
    Ok(())
}
