//! Who is behind a request. Headers that say so count only from another relay, or from a proxy that
//! was named.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
};

use axum::{extract::Request, http::HeaderValue};
use drover_proto::{ErrorCode, header::LISTENER, ids, v1::Problem};
use drover_transport::{Peer, Plain, RelayUrl, Stranger, Transport};
use url::Url;

use crate::{core::Common, hub::unreadable};

/// The secret of the relay that sends the request.
pub(super) const PEER: &str = "drover-peer";
/// The client's address, how it came, and the [`Entrance`] that it came to.
const FOR: &str = "drover-for";
/// On an answer to another relay: its client has shown a credential.
pub(super) const RECOGNISED: &str = "drover-recognised";

/// Stands for this process's plain HTTP listener, and is new at each start.
static OWN_LISTENER: LazyLock<String> = LazyLock::new(ids::secret);

/// In the extensions of a request that came by another relay: that one's addresses.
#[derive(Clone)]
pub(crate) struct Entrance {
    pub url: RelayUrl,
    /// For its own machine, and for any other.
    pub consoles: [Url; 2],
}

#[derive(PartialEq)]
pub(super) enum Origin {
    Client,
    /// A client of another relay.
    PassedOn,
    /// Another relay itself.
    Relay,
}

/// Makes the request's extensions describe its real client.
pub(super) async fn establish(common: &Common, request: &mut Request) -> Result<Origin, Problem> {
    let Some(secret) = request.headers_mut().remove(PEER) else {
        look_through_proxy(&common.options.proxy, request);
        request.headers_mut().remove(LISTENER);
        if request.extensions().get::<Plain>().is_some() {
            request
                .headers_mut()
                .insert(LISTENER, HeaderValue::from_static(&OWN_LISTENER));
        }
        return Ok(Origin::Client);
    };
    if !common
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
    request
        .extensions()
        .get::<Stranger>()
        .inspect(|it| it.recognise());
    let Some(client) = request.headers_mut().remove(FOR) else {
        return Ok(Origin::Relay);
    };
    read_client(&client, request).ok_or_else(|| Problem::invalid(format!("{FOR} is malformed")))?;
    Ok(Origin::PassedOn)
}

fn read_client(client: &HeaderValue, request: &mut Request) -> Option<()> {
    let mut words = client.to_str().ok()?.split(' ');
    let (address, how, url) = (
        words.next()?.parse().ok()?,
        words.next()?,
        words.next()?.parse().ok()?,
    );
    let consoles = [words.next()?.parse().ok()?, words.next()?.parse().ok()?];
    let extensions = request.extensions_mut();
    extensions.insert(Peer {
        address,
        transport: if how == "quic" {
            Transport::Quic
        } else {
            Transport::Tcp
        },
    });
    extensions.insert(Stranger::elsewhere());
    extensions.insert(Entrance { url, consoles });
    (how == "plain").then(|| extensions.insert(Plain));
    Some(())
}

pub(super) fn describe_client(
    request: &mut Request,
    Common { face, console, .. }: &Common,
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
            face.url, console.local, console.public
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
    request
        .extensions()
        .get::<Stranger>()
        .inspect(|it| it.recognise());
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
