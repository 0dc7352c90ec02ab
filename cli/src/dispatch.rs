//! Hands a parsed command line to the module that serves it.

use std::path::Path;

use clap::CommandFactory;
use drover_client::sign_in::choose_context;
use drover_host::HomeOption;
use drover_runtime::OwnerCommand;

use crate::{
    args::{Cli, Command},
    client::Client,
    commands::{
        access, account, bench, bridge, browser, change, completions, config, contexts, describe,
        explain, export, fleet, help, host, jobs, lan, lease, look, mcp, open, people, relay,
        releases, report, rotate, run, secrets,
    },
    direct::{self, Via},
    settings,
    show::Format,
};

/// Returns the exit code.
///
/// The larger futures are boxed, so that no command pays for the size of the others.
pub async fn run(cli: Cli) -> anyhow::Result<u8> {
    let home = cli.home.resolve(&settings::SERVICE_HOMES)?;
    let format = cli.format();
    let json = format.is_json();
    if let Some(name) = &cli.context {
        choose_context(name);
    }
    match cli.command {
        Command::Relay(args) => Box::pin(relay::run(&home, args, json)).await?,
        #[cfg(feature = "agent")]
        Command::Up(args) => Box::pin(crate::commands::up::run(&home, args, json)).await?,
        #[cfg(feature = "agent")]
        Command::Agent { server, node } => {
            Box::pin(drover_runtime::run_node::<drover_server::Server>(
                &home, node, server, json,
            ))
            .await?
        }
        #[cfg(feature = "agent")]
        Command::Cleanup(args) => args.run(&cli.home, json)?,
        #[cfg(feature = "agent")]
        Command::Manual { folder } => crate::commands::manual::write_all(Cli::command(), &folder)?,
        #[cfg(feature = "device")]
        Command::Device { device, node } => {
            Box::pin(drover_runtime::run_node::<drover_device::Device>(
                &home, node, device, json,
            ))
            .await?
        }
        #[cfg(feature = "device")]
        Command::Local(subcommand) => {
            crate::commands::local::run(&home, subcommand, format).await?
        }
        #[cfg(feature = "device")]
        Command::Ai(subcommand) => {
            Box::pin(crate::commands::models::run(&home, subcommand, format)).await?
        }
        Command::Browser(args) => return Box::pin(browser::run(&home, args, format)).await,
        Command::Session(args) => {
            return Box::pin(browser::session::run(&home, args, format)).await;
        }

        Command::Discover(args) => Box::pin(lan::discover(&home, args, format)).await?,
        Command::Pair(args) => Box::pin(lan::pair(&home, args, format)).await?,
        Command::Pairing { subcommand } => lan::pairing(&home, subcommand, format).await?,
        Command::Bridge(args) => Box::pin(bridge::run(&home, args, format)).await?,
        Command::Owner(OwnerCommand::Status) => {
            return Box::pin(host::status(&home, format))
                .await
                .inspect_err(|_| host::point_to_service(&cli.home, &home));
        }
        Command::Owner(command) => command.run(&home, json).await?,
        Command::Login { url, how } => Box::pin(account::login(&home, url, &how, format)).await?,
        Command::Audit(args) => Box::pin(access::audit::run(&home, args, format)).await?,
        Command::Mcp(args) => Box::pin(mcp::run(&home, cli.via, args, format)).await?,

        Command::Describe(args) => Box::pin(describe::run(&home, args, format)).await?,
        Command::Explain { words } => explain::run(Cli::command(), &words, format)?,
        Command::Doctor(args) => return Box::pin(args.run(&home, json)).await,
        Command::Bench(subcommand) => Box::pin(bench::run(subcommand, format)).await?,
        Command::LanRelay => Box::pin(direct::relay::run(&home)).await?,
        Command::Logout => account::logout(&home, format).await?,
        Command::Context { subcommand } => contexts::run(&home, subcommand, format).await?,
        Command::RecoverOwner { password_stdin } => {
            people::recover_owner(&home, password_stdin, format).await?
        }
        Command::Completions { shell } => completions::print_script(Cli::command(), shell)?,
        Command::Complete(args) => completions::run(Cli::command(), &home, args).await?,
        Command::Help { words } => help::run(Cli::command(), &words)?,

        Command::Host(down @ host::Command::Down) if cli.via == Via::Lan => {
            Box::pin(down.run(&direct::unused_relay_home(&home)?, format)).await?
        }
        Command::Host(command) => {
            host::check_not_for_service(&cli.home, &home)?;
            Box::pin(command.run(&home, format)).await?
        }
        Command::Config(args) => config::run(Cli::command(), args, format)?,
        Command::Update(args) => Box::pin(releases::update::run(&home, args, format)).await?,
        Command::SignRelease(args) => releases::sign(args, format)?,
        command => return connect_and_run(command, &cli.home, &home, cli.via, format).await,
    }
    Ok(0)
}

async fn connect_and_run(
    command: Command,
    home_option: &HomeOption,
    home: &Path,
    via: Via,
    format: Format,
) -> anyhow::Result<u8> {
    let client = Box::pin(direct::choose(home, via, command.servers()))
        .await
        .inspect_err(|_| host::point_to_service(home_option, home))?;
    let outcome = Box::pin(run_signed_in(&client, command, format)).await;
    client.close().await;
    outcome
}

/// Runs one of the commands that need a sign-in.
async fn run_signed_in(client: &Client, command: Command, format: Format) -> anyhow::Result<u8> {
    match command {
        Command::Run(args) => return run::run(client, args, format).await,
        Command::Stream(command) => return command.run(client, format).await,
        Command::Assistant(command) => return Box::pin(command.run(client, format)).await,
        Command::Look(args) => return look::run(client, args, format).await,
        Command::File(args) => return args.request()?.roll_out(client, format).await,
        Command::Service(args) => return args.request().roll_out(client, format).await,
        Command::Package(args) => return args.request().roll_out(client, format).await,
        Command::Database(args) => return args.request().roll_out(client, format).await,
        Command::Reboot(args) => return args.request().roll_out(client, format).await,
        Command::Upgrade(args) => return releases::upgrade(client, args, format).await,
        Command::Rotate(subcommand) => rotate::run(client, subcommand, format).await?,
        Command::Apply(args) => return args.request()?.roll_out(client, format).await,
        Command::Drift(args) => return change::drift::run(client, args, format).await,
        Command::Approve(args) => return jobs::approve(client, args, format).await,
        Command::Deny { id } => jobs::deny(client, &id, format).await?,
        Command::Approvals => jobs::approvals(client, format).await?,
        Command::Export(args) => export::run(client, args, format).await?,
        Command::Report(args) => report::run(client, args, format).await?,
        Command::Secret(subcommand) => secrets::secret(client, subcommand, format).await?,
        Command::Vault { subcommand } => secrets::vault(client, subcommand, format).await?,
        Command::Job(args) => return jobs::show(client, args, format).await,
        Command::Jobs { limit } => jobs::list(client, limit, format).await?,
        Command::Nodes(args) => fleet::nodes(client, args, format).await?,
        Command::Lease(args) => lease::lease(client, args, format).await?,
        Command::Release(args) => lease::release(client, args, format).await?,
        Command::Invite(args) => fleet::invite(client, args, format).await?,
        Command::Label(args) => fleet::label(client, args, format).await?,
        Command::Rename { node, name } => fleet::rename(client, node, name, format).await?,
        Command::Revoke(args) => fleet::revoke(client, args, format).await?,
        Command::People { subcommand } => people::people(client, subcommand, format).await?,
        Command::Totp(subcommand) => people::totp(client, subcommand, format).await?,
        Command::Access(command) => Box::pin(command.run(client, format)).await?,
        Command::Open(args) => open::run(client, args, format).await?,
        Command::Whoami => account::whoami(client, format).await?,
        Command::Passwd(args) => account::passwd(client, args, format).await?,
        _ => unreachable!("the other commands need no sign-in"),
    }
    Ok(0)
}
