//! Who is behind a request. Headers that say so count only from another relay, or from a proxy that
//! was named.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
};

use axum::{extract::Request, http::HeaderValue};
use drover_api::{ConsoleUrls, EntryRelay};
use drover_proto::{ErrorCode, header::LISTENER, ids, v1::Problem};
use drover_store::unreadable;
use drover_transport::{Peer, Plain, Transport, Unauthenticated};

use crate::context::RelayContext;

/// The secret of the relay that sends the request.
pub(super) const PEER: &str = "drover-peer";
/// The client's address, how it came, and the [`EntryRelay`] that it came to.
const FOR: &str = "drover-for";
/// On an answer to another relay, it says that the client has shown a credential.
pub(super) const RECOGNISED: &str = "drover-recognised";

/// Stands for this process's plain HTTP listener, and is new at each start.
static OWN_LISTENER: LazyLock<String> = LazyLock::new(ids::secret);

#[derive(PartialEq)]
pub(super) enum Origin {
    Client,
    /// A client of another relay.
    PassedOn,
    /// Another relay itself.
    Relay,
}

/// Makes the request's extensions describe its real client.
pub(super) async fn establish(
    context: &RelayContext,
    request: &mut Request,
) -> Result<Origin, Problem> {
    let Some(secret) = request.headers_mut().remove(PEER) else {
        look_through_proxy(&context.options.proxy, request);
        request.headers_mut().remove(LISTENER);
        if request.extensions().get::<Plain>().is_some() {
            request
                .headers_mut()
                .insert(LISTENER, HeaderValue::from_static(&OWN_LISTENER));
        }
        return Ok(Origin::Client);
    };
    if !context
        .peers
        .admits(secret.as_bytes())
        .await
        .map_err(unreadable)?
    {
        // Another relay's client may hear this, and a node would take a refusal to be for good.
        return Err(Problem::new(
            ErrorCode::Unreachable,
            "the cluster's leader does not know that relay; run one release on all of them, with \
             one database",
        ));
    }
    if let Some(newcomer) = request.extensions().get::<Unauthenticated>() {
        newcomer.mark_authenticated();
    }
    let Some(client) = request.headers_mut().remove(FOR) else {
        return Ok(Origin::Relay);
    };
    read_client(&client, request).ok_or_else(|| Problem::invalid(format!("{FOR} is malformed")))?;
    Ok(Origin::PassedOn)
}

fn read_client(client: &HeaderValue, request: &mut Request) -> Option<()> {
    let mut words = client.to_str().ok()?.split(' ');
    let address = words.next()?.parse().ok()?;
    let how = words.next()?;
    let url = words.next()?.parse().ok()?;
    let consoles = ConsoleUrls {
        local: words.next()?.parse().ok()?,
        public: words.next()?.parse().ok()?,
    };
    let extensions = request.extensions_mut();
    extensions.insert(Peer {
        address,
        transport: if how == "quic" {
            Transport::Quic
        } else {
            Transport::Tcp
        },
    });
    extensions.insert(Unauthenticated::elsewhere());
    extensions.insert(EntryRelay { url, consoles });
    if how == "plain" {
        extensions.insert(Plain);
    }
    Some(())
}

pub(super) fn describe_client(
    request: &mut Request,
    RelayContext { tls, console, .. }: &RelayContext,
) -> Option<()> {
    let Peer { address, transport } = *request.extensions().get()?;
    let how = if request.extensions().get::<Plain>().is_some() {
        "plain"
    } else {
        transport.name()
    };
    request.headers_mut().insert(
        FOR,
        format!(
            "{address} {how} {} {} {}",
            tls.url, console.urls.local, console.urls.public
        )
        .parse()
        .ok()?,
    );
    Some(())
}

/// Each proxy adds its own client at the end, so all before the last one that is no proxy is
/// hearsay.
fn look_through_proxy(proxies: &[IpAddr], request: &mut Request) -> Option<()> {
    let is_proxy = |address: &IpAddr| proxies.contains(&address.to_canonical());
    let peer = *request
        .extensions()
        .get::<Peer>()
        .filter(|peer| is_proxy(&peer.address.ip()))?;
    // Its connections are many clients', and it is for the proxy to limit those.
    if let Some(newcomer) = request.extensions().get::<Unauthenticated>() {
        newcomer.mark_authenticated();
    }
    let hops = request
        .headers()
        .get_all("x-forwarded-for")
        .iter()
        .next_back()?
        .to_str()
        .ok()?
        .rsplit(',');
    let client = hops
        .map_while(|hop| hop.trim().parse().ok())
        .find(|hop| !is_proxy(hop))?;
    request.extensions_mut().insert(Peer {
        address: SocketAddr::new(client, 0),
        ..peer
    });
    Some(())
}
