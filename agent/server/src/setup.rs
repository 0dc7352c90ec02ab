//! Puts the agent on a machine as a service. [`Cleanup`] takes it off again.

use std::{fs, io, io::IsTerminal, path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use clap::CommandFactory;
use drover_host::{AGENT_HOME, HomeOption, SETTINGS, config, logging, private_file};
use drover_ops::change::ServiceVerb;
use drover_platform::current;
use drover_proto::{ErrorCode, time::rough, v1::Problem};
use drover_runtime::OwnerCommand;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use crate::cleanup::Cleanup;
use crate::{command_line::Cli, executor::Server};

const SERVICE: &str = "drover-agent.service";
const UNIT: &str = include_str!("../../../deploy/systemd/drover-agent.service");
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];
const LINK_TIMEOUT: Duration = Duration::from_secs(45);

/// The token is used up here, so that the service never has it. A second run changes nothing.
pub async fn install(
    home: &HomeOption,
    mut node: drover_runtime::Options,
    json: bool,
) -> anyhow::Result<()> {
    check_installable(home, &node)?;
    if node.join.is_none() && node.sign_in.is_none() && !io::stdin().is_terminal() {
        node.join = Some(io::read_to_string(io::Read::take(io::stdin(), 1 << 16))?)
            .filter(|text| !text.trim().is_empty());
    }
    let home = Path::new(AGENT_HOME);
    let services = current::services();
    services.reread_definitions()?;
    let has_unit = services.read(SERVICE)?.exists;
    if drover_runtime::admitted_name(&home.join("server"), &node)?.is_none() {
        if has_unit {
            services.act(ServiceVerb::Stop, SERVICE)?;
        }
        join(home, node).await?;
    }
    write_files(has_unit).context("cannot write the service's files")?;
    services.reread_definitions()?;
    services.act(ServiceVerb::Enable, SERVICE)?;
    services.act(ServiceVerb::Start, SERVICE)?;
    await_link(home).await?;
    OwnerCommand::Status.run(home, json).await
}

fn check_installable(home: &HomeOption, node: &drover_runtime::Options) -> anyhow::Result<()> {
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
        current::init().can_install_services(),
        Problem::invalid(
            "this needs root and systemd; use sudo, or start `drover-agent --join TOKEN` by your \
             own means"
        )
    );
    Ok(())
}

async fn await_link(home: &Path) -> anyhow::Result<()> {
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
    )
}

async fn join(home: &Path, node: drover_runtime::Options) -> anyhow::Result<()> {
    logging::start_logging_at(tracing::Level::WARN)?;
    let ending = CancellationToken::new();
    let linked = ending.clone();
    let joining = timeout(
        LINK_TIMEOUT,
        drover_runtime::run::<Server>(home, node, Default::default(), ending, move |_| {
            linked.cancel()
        }),
    );
    let Ok(joined) = joining.await else {
        let why = format!(
            "no link within {}; `drover-agent doctor` says why",
            rough(LINK_TIMEOUT)
        );
        bail!(Problem::new(ErrorCode::Unreachable, why));
    };
    joined?;
    Ok(fs::remove_file(home.join("server/owner.sock"))?)
}

fn write_files(has_unit: bool) -> io::Result<()> {
    let settings = Path::new(SETTINGS);
    if !has_unit {
        let files = current::service_files();
        let program = files.quote(&std::env::current_exe()?.to_string_lossy());
        fs::write(
            files.admin_folder().join(SERVICE),
            UNIT.replace("/usr/bin/drover-agent", &program),
        )?;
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
