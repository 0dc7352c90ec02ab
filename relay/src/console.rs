//! Where the web console is served.

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
};

use anyhow::Context;
use drover_api::ConsoleUrls;
use drover_console::Origins;
use drover_host::private_file;
use drover_transport::{RelayUrl, local_address};
use tokio::net::TcpListener;
use url::Url;

use crate::listen_address::parse_listen;

const USUAL_PORT: u16 = 8480;
/// This file in the relay's folder holds the port that it took when the usual one was in use.
const SPARE_PORT_FILE: &str = "console-port";

#[derive(clap::Args, Debug, Clone)]
#[group(id = "console_options")]
pub struct Options {
    /// Also serve plain HTTP here, for a browser on this machine or a proxy [default: loopback, on
    /// 8480 if it is free]
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    http_listen: Option<SocketAddr>,

    /// Serve no plain HTTP; the console is still at the relay's own address
    #[arg(long, conflicts_with = "http_listen")]
    no_http: bool,

    /// Another address at which people open the console, such as a proxy's; repeatable
    #[arg(long, value_name = "URL")]
    console_url: Vec<RelayUrl>,
}

/// The console's addresses.
#[derive(Clone)]
pub(crate) struct Addresses {
    pub urls: ConsoleUrls,
    pub origins: Origins,
}

impl Options {
    /// `relay` is where the relay itself listens, and `dir` is its folder.
    pub(crate) async fn bind(
        &self,
        relay: SocketAddr,
        dir: &Path,
    ) -> anyhow::Result<Option<TcpListener>> {
        let loopback = if relay.ip().is_loopback() {
            relay.ip()
        } else {
            Ipv4Addr::LOCALHOST.into()
        };
        let bound = match self.http_listen {
            _ if self.no_http => return Ok(None),
            Some(address) => TcpListener::bind(address).await,
            None => match TcpListener::bind((loopback, USUAL_PORT)).await {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    bind_spare(loopback, dir).await
                }
                bound => bound,
            },
        };
        bound.map(Some).context(
            "cannot listen for plain HTTP; choose another address with --http-listen, or --no-http",
        )
    }

    pub(crate) fn addresses(
        &self,
        plain: Option<SocketAddr>,
        relay: [&RelayUrl; 2],
    ) -> anyhow::Result<Addresses> {
        let parse = |url: &RelayUrl| Url::parse(&url.to_string());
        let known = self
            .console_url
            .iter()
            .chain(relay)
            .map(parse)
            .collect::<Result<Vec<_>, _>>()?;
        let local = match plain
            .map(local_address)
            .filter(|address| address.ip().is_loopback())
        {
            Some(address) => format!("http://{address}").parse()?,
            None => parse(relay[1])?,
        };
        Ok(Addresses {
            urls: ConsoleUrls {
                local,
                public: known[0].clone(),
            },
            origins: Origins::new(known),
        })
    }
}

/// Takes the same port as last time if it can, so that open pages and bookmarks find the console
/// after a restart.
async fn bind_spare(loopback: IpAddr, dir: &Path) -> io::Result<TcpListener> {
    let file = dir.join(SPARE_PORT_FILE);
    if let Some(port) = fs::read_to_string(&file)
        .ok()
        .and_then(|text| text.trim().parse::<u16>().ok())
        && let Ok(listener) = TcpListener::bind((loopback, port)).await
    {
        return Ok(listener);
    }
    let listener = TcpListener::bind((loopback, 0)).await?;
    if let Err(error) =
        private_file::write(&file, listener.local_addr()?.port().to_string().as_bytes())
    {
        tracing::warn!(
            "the console may move at the next start, since {} cannot be written: {error}",
            file.display()
        );
    }
    Ok(listener)
}
