//! `mcp`.

mod lan;

use std::{
    env::VarError,
    io::Write,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::any,
};
use drover_host::signals::shutdown_signal;
use drover_mcp::{Channel, Defaults, Fleet, Toolbox, server::Server};
use drover_ops::selector::Selector;
use drover_proto::{
    ErrorCode, ids,
    model_limits::NEVER,
    v1::{ModelLimits, PermissionClass, Problem},
};
use serde_json::json;
use tokio::{net::TcpListener, time::timeout};
use tower::service_fn;

use crate::{client::Client, direct, direct::Via, show, show::Format};

pub const DEFAULT_PORT: u16 = 8421;
pub const DEFAULT_BIND: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const KEY: &str = "DROVER_MCP_KEY";
const MIN_KEY_CHARS: usize = 16;
/// How long closing the model's tabs may take.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover mcp                                          The command to put in an MCP client's settings
  drover mcp --nodes env=staging --allow change       Changes there wait for nobody
  drover mcp --nodes kind=device --origins https://shop.example
  drover mcp --http

Looks run at once, and so does browsing in the model's own empty tabs. All else waits for `drover approve`.
Once the model has read from servers, each new origin waits too, unless --origins names it.")]
pub struct Args {
    /// The model reaches no other nodes [default: all that you can]
    #[arg(long, value_name = "SEL")]
    nodes: Option<String>,
    /// The device for calls that name none [default: any that is free]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    #[command(flatten)]
    bounds: ModelLimitFlags,
    /// `all` also lists the common browser methods as tools of their own
    #[arg(long, default_value = "compact", value_parser = ["compact", "all"], ignore_case = true)]
    tools: String,
    /// Serve streamable HTTP at /mcp instead of stdio; only to whoever bears its key:
    /// DROVER_MCP_KEY, or a new one
    #[arg(long, help_heading = "HTTP")]
    http: bool,
    /// 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT, requires = "http", help_heading = "HTTP")]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value_t = DEFAULT_BIND, requires = "http", help_heading = "HTTP")]
    bind: IpAddr,
    /// Allow an address other than loopback. Nothing is encrypted
    #[arg(long, requires = "http", help_heading = "HTTP")]
    unsafe_host: bool,
}

// What a model may do.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "What the model may do")]
pub struct ModelLimitFlags {
    /// Jobs of these classes wait for nobody; `drover role set --help` lists the classes
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    allow: Vec<PermissionClass>,
    /// Jobs of these classes are refused
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    deny: Vec<PermissionClass>,
    /// One call reaches at most this many nodes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_nodes: Option<u32>,
    /// Its own tabs reach only these, such as https://example.com,https://*.example.com
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    origins: Vec<String>,
}

impl ModelLimitFlags {
    pub fn model_limits(self, nodes: Option<String>) -> Result<ModelLimits, Problem> {
        if let Some(class) = self
            .allow
            .iter()
            .find(|class| NEVER.contains(class) || self.deny.contains(class))
        {
            let why = if self.deny.contains(class) {
                "it is denied too"
            } else {
                "a model opens no stream"
            };
            return Err(Problem::invalid(format!(
                "--allow {}: {why}; leave it out",
                class.name()
            )));
        }
        let mut model_limits = ModelLimits::usual();
        model_limits
            .unasked
            .extend(self.allow.into_iter().map(i32::from));
        model_limits
            .denied
            .extend(self.deny.into_iter().map(i32::from));
        let selectors = nodes.into_iter().collect();
        let max_nodes = self.max_nodes.unwrap_or(0);
        drover_ops::model_limits::checked(ModelLimits {
            selectors,
            max_nodes,
            origins: self.origins,
            ..model_limits
        })
    }
}

impl Args {
    fn check(&self) -> Result<(), Problem> {
        if let Some(device) = &self.device {
            device.parse::<Selector>()?;
        }
        if !self.bind.is_loopback() && !self.unsafe_host {
            return Err(Problem::invalid(
                "whoever reaches that address could act as your model; add --unsafe-host, or use \
                 the relay's own /mcp",
            ));
        }
        Ok(())
    }
}

pub async fn run(home: &Path, via: Via, args: Args, format: Format) -> anyhow::Result<()> {
    args.check()?;
    let model_limits = ModelLimits {
        session: ids::uuid(),
        ..args.bounds.model_limits(args.nodes)?
    };
    let relay = relay(home, via).await;
    let client = relay.as_ref().ok().cloned();
    let lan = lan::PairedDevices::new(home, via, client.clone(), model_limits.clone());
    let channel = match relay {
        Ok(client) => client.model_channel(&model_limits),
        // The devices can be served without one, and each call for a server is told why there is
        // none.
        Err(error) if lan.as_ref().is_some_and(lan::PairedDevices::has_devices) => {
            channel_without_relay(&error)
        }
        Err(error) => return Err(error),
    };
    let is_beside_relay = client
        .as_ref()
        .is_some_and(|client| client.is_beside_relay());
    let mut toolbox = Toolbox::new(
        Fleet(channel),
        Defaults {
            nodes: None,
            device: args.device,
            is_beside_relay,
        },
        None,
    );
    if let Some(lan) = lan {
        toolbox = toolbox.with_lan(Arc::new(lan));
    }
    let server = Server {
        toolbox: toolbox.clone(),
        lists_all: args.tools.eq_ignore_ascii_case("all"),
    };
    let serving = async {
        match args.http {
            true => on_http(server, SocketAddr::new(args.bind, args.port), format).await,
            false => Ok(server.on_stdio().await?),
        }
    };
    let ended = shutdown_signal()?.run_until_cancelled(serving).await;
    // A device closes the tabs by itself once it finds them unused.
    let _ = timeout(CLEANUP_TIMEOUT, toolbox.leave()).await;
    if let Some(client) = client {
        client.close().await;
    }
    ended.unwrap_or(Ok(()))
}

/// Makes a channel that refuses every call, with the reason why there is no relay.
fn channel_without_relay(error: &anyhow::Error) -> Channel {
    let problem = Problem::new(
        ErrorCode::NoMatch,
        format!("no relay is in use, and only paired devices are: {error:#}"),
    );
    Channel::new(service_fn(move |_| {
        std::future::ready(Err(problem.clone().into()))
    }))
}

/// Chooses the relay. It does not have to answer yet, since this runs for long and the relay may
/// come back.
async fn relay(home: &Path, via: Via) -> anyhow::Result<Arc<Client>> {
    match direct::choose(home, via, None).await {
        Err(error) if via == Via::Auto => Client::new(home).map(Arc::new).map_err(|_| error),
        chosen => chosen.map(Arc::new),
    }
}

fn key_from_environment() -> Result<Option<String>, Problem> {
    match std::env::var(KEY) {
        Err(VarError::NotPresent) => Ok(None),
        Ok(key) if key.len() >= MIN_KEY_CHARS && key.chars().all(|c| c.is_ascii_graphic()) => {
            Ok(Some(key))
        }
        _ => Err(Problem::invalid(format!(
            "{KEY} needs {MIN_KEY_CHARS} characters or more, in ASCII and without spaces; unset \
             it to be given a key"
        ))),
    }
}

/// A key that the user gave is not printed, since the output may go to a log.
fn print_settings(url: &str, new_key: Option<&str>, format: Format) -> anyhow::Result<()> {
    let bearer = match new_key {
        Some(key) => format!("Bearer {key}"),
        None => format!("Bearer ${{{KEY}}}"),
    };
    let settings = json!({
        "mcpServers": {"drover": {"type": "http", "url": url, "headers": {"Authorization": bearer}}},
    });
    format.print(
        &json!({"mcp": url, "key": new_key, "settings": settings}),
        url,
    )?;
    if !format.is_json() {
        show::note("Put this in the MCP client's settings:");
        writeln!(std::io::stdout(), "{settings:#}")?;
        if new_key.is_some() {
            show::note(&format!(
                "The key lasts until this stops; {KEY} sets one that stays. Ctrl-C stops it."
            ));
        }
    }
    Ok(())
}

async fn on_http(server: Server, address: SocketAddr, format: Format) -> anyhow::Result<()> {
    let ip = address.ip();
    let port = address.port();
    let given_key = key_from_environment()?;
    let is_new_key = given_key.is_none();
    // A new key is not saved: while this is not running, another user could take the port and learn
    // it from the client.
    let key = given_key.unwrap_or_else(ids::secret);
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {ip}, port {port} (--port takes another)"))?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    print_settings(&url, is_new_key.then_some(key.as_str()), format)?;
    let wanted = ids::sha256(format!("Bearer {key}").as_bytes());
    let answer = async move |request: Request| {
        let given = request
            .headers()
            .get(header::AUTHORIZATION)
            .map(|value| ids::sha256(value.as_bytes()));
        if given != Some(wanted) {
            let why = format!(
                "send the key that `drover mcp --http` printed, or the value of {KEY}, as a \
                 bearer token\n"
            );
            return (StatusCode::UNAUTHORIZED, why).into_response();
        }
        // Off loopback it has no name of its own to hold a page's origin against.
        if !ip.is_loopback() && request.headers().contains_key(header::ORIGIN) {
            return (
                StatusCode::FORBIDDEN,
                "this takes no calls from web pages\n",
            )
                .into_response();
        }
        server.answer(request, ip.is_loopback()).await
    };
    Ok(axum::serve(listener, Router::new().route("/mcp", any(answer))).await?)
}
