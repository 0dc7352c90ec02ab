//! Opens a connection to addresses that have been checked.

use std::{
    convert::Infallible,
    error::Error,
    future::ready,
    io, iter,
    net::{IpAddr, SocketAddr},
};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::net::TcpStream;
use tower::{ServiceExt, service_fn};

use super::ConnectError;
use crate::limits::CONNECT_TIMEOUT;

/// The connector races IPv6 against IPv4. It is given these addresses for a made-up name, so it can
/// dial no others.
pub async fn to_addresses(addresses: Vec<IpAddr>, port: u16) -> Result<TcpStream, ConnectError> {
    if addresses.is_empty() {
        return Err(ConnectError::NameNotFound);
    }
    let sockets: Vec<SocketAddr> = addresses
        .into_iter()
        .map(|address| (address, port).into())
        .collect();
    let resolver = service_fn(move |_name| ready(Ok::<_, Infallible>(sockets.clone().into_iter())));
    let made_up: Uri = format!("http://checked.invalid:{port}")
        .parse()
        .map_err(|_| ConnectError::NameNotFound)?;
    match configured(HttpConnector::new_with_resolver(resolver))
        .oneshot(made_up)
        .await
    {
        Ok(stream) => Ok(stream.into_inner()),
        Err(error) => {
            let cause = causes(&error).find_map(|cause| cause.downcast_ref::<io::Error>());
            Err(ConnectError::Connect(
                cause.map_or(io::ErrorKind::Other, io::Error::kind),
            ))
        }
    }
}

pub fn configured<R>(mut connector: HttpConnector<R>) -> HttpConnector<R> {
    connector.enforce_http(false);
    connector.set_nodelay(true);
    // The time is shared among a name's addresses, so that a dead one leaves some for the next.
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // As browsers do, so that a connection that died in silence does not hold a page for good.
    connector.set_keepalive(Some(crate::limits::KEEP_ALIVE));
    connector
}

/// The error itself comes first.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}
