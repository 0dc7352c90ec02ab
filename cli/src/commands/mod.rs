//! What each command does.

pub mod access;
pub mod account;
pub mod assistant;
pub mod bench;
pub mod bridge;
pub mod browser;
pub mod change;
pub mod contexts;
pub mod describe;
pub mod explain;
pub mod export;
pub mod fleet;
pub mod host;
pub mod jobs;
pub mod lan;
pub mod lease;
mod leftover_tokens;
pub mod local;
pub mod look;
mod manual;
pub mod mcp;
pub mod models;
pub mod open;
mod past;
pub mod people;
pub mod releases;
pub mod report;
pub mod rotate;
pub mod run;
pub mod secrets;
pub mod serve;
pub mod streams;

use drover_runtime::{OwnerCommand, run_node};

use crate::{
    args::{Cli, Command},
    client::Client,
    direct, settings,
    show::Format,
};

/// Returns the exit code.
pub async fn run(cli: Cli) -> anyhow::Result<u8> {
    let home = cli.home.resolve(&settings::SERVICE_HOMES)?;
    let format = cli.format();
    let json = format.is_json();
    cli.context
        .as_deref()
        .inspect(|name| drover_client::choose_context(name));
    match cli.command {
        Command::Up(args) => Box::pin(serve::up(&home, args, json)).await?,
        Command::Relay(options) => Box::pin(serve::relay(&home, options, json)).await?,
        Command::Agent { server, node } => {
            Box::pin(run_node::<drover_server::Server>(&home, node, server, json)).await?
        }
        Command::Device { device, node } => {
            Box::pin(run_node::<drover_device::Device>(&home, node, device, json)).await?
        }
        Command::Browser(args) => return Box::pin(browser::run(&home, args, format)).await,
        Command::Session(args) => {
            return Box::pin(browser::session::run(&home, args, format)).await;
        }
        Command::Local(order) => local::run(&home, order, format).await?,
        Command::Discover(args) => Box::pin(lan::discover(&home, args, format)).await?,
        Command::Pair(args) => Box::pin(lan::pair(&home, args, format)).await?,
        Command::Pairing { order } => lan::pairing(&home, order, format).await?,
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
        Command::Ai(order) => Box::pin(models::run(&home, order, format)).await?,
        Command::Describe(args) => Box::pin(describe::run(&home, args, format)).await?,
        Command::Explain { words } => explain::run(&words, format)?,
        Command::Doctor(args) => return Box::pin(args.run(&home, json)).await,
        Command::Bench(order) => Box::pin(bench::run(order, format)).await?,
        Command::LanRelay => Box::pin(direct::relay::run(&home)).await?,
        Command::Logout => account::logout(&home, format).await?,
        Command::Context { order } => contexts::run(&home, order, format).await?,
        Command::RecoverOwner { password_stdin } => {
            people::recover_owner(&home, password_stdin, format).await?
        }
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Manual { folder } => manual::write_all(&folder)?,
        Command::Host(command) => {
            host::check_not_for_service(&cli.home, &home)?;
            Box::pin(command.run(&home, format)).await?
        }
        Command::Config(args) => settings::run(args, format)?,
        Command::Update(args) => Box::pin(releases::update::run(&home, args, format)).await?,
        Command::SignRelease(args) => releases::sign(args, format)?,
        Command::Cleanup(args) => args.run(&cli.home, json)?,
        command => {
            let client = Box::pin(direct::choose(&home, cli.via, command.servers()))
                .await
                .inspect_err(|_| host::point_to_service(&cli.home, &home))?;
            let outcome = Box::pin(operate(&client, command, format)).await;
            client.close().await;
            return outcome;
        }
    }
    Ok(0)
}

/// The commands that need a sign-in.
async fn operate(client: &Client, command: Command, format: Format) -> anyhow::Result<u8> {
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
        Command::Rotate(order) => rotate::run(client, order, format).await?,
        Command::Apply(args) => return args.request()?.roll_out(client, format).await,
        Command::Drift(args) => return change::drift::run(client, args, format).await,
        Command::Approve(args) => return jobs::approve(client, args, format).await,
        Command::Deny { id } => jobs::deny(client, &id, format).await?,
        Command::Approvals => jobs::approvals(client, format).await?,
        Command::Export(args) => export::run(client, args, format).await?,
        Command::Report(args) => report::run(client, args, format).await?,
        Command::Secret(order) => secrets::secret(client, order, format).await?,
        Command::Vault { order } => secrets::vault(client, order, format).await?,
        Command::Job(args) => return jobs::show(client, args, format).await,
        Command::Jobs { limit } => jobs::list(client, limit, format).await?,
        Command::Nodes {
            selector,
            allow_empty,
        } => fleet::nodes(client, selector, allow_empty, format).await?,
        Command::Lease(args) => lease::lease(client, args, format).await?,
        Command::Release(args) => lease::release(client, args, format).await?,
        Command::Invite(args) => fleet::invite(client, args, format).await?,
        Command::Label(args) => fleet::label(client, args, format).await?,
        Command::Rename { node, name } => fleet::rename(client, node, name, format).await?,
        Command::Revoke(args) => fleet::revoke(client, args, format).await?,
        Command::People { order } => people::people(client, order, format).await?,
        Command::Totp(order) => people::totp(client, order, format).await?,
        Command::Access(command) => Box::pin(command.run(client, format)).await?,
        Command::Open(args) => open::run(client, args, format).await?,
        Command::Whoami => account::whoami(client, format).await?,
        Command::Passwd(args) => account::passwd(client, args, format).await?,
        _ => unreachable!("the other commands need no sign-in"),
    }
    Ok(0)
}
