//! Keeps pages of the public web from calling local services, which a browser stops doing behind a
//! proxy.
//!
//! Once a browser is on its way to a public page, the engine holds its requests, and each is put to
//! [`LocalCalls::allows`]. A WebSocket cannot be held, so the proxy asks about those.

use std::sync::Arc;

use drover_engine::{Engine, HeldRequest, InitiatorKind, ScriptHost, Source};
use drover_proto::model_limits::covers;
use futures_util::future::{BoxFuture, join_all};
use url::Url;

use crate::guard::{Guard, SocketOpeners, Target};

pub struct LocalCalls {
    pub guard: Arc<Guard>,
    pub engine: Arc<dyn Engine>,
}

impl LocalCalls {
    pub async fn allows(&self, request: &dyn HeldRequest) -> bool {
        let info = request.info();
        let Some(target) = Url::parse(&info.url).ok().as_ref().and_then(Target::of) else {
            return true;
        };
        let referrer = info.referring_host.clone().map(Source::Host);
        let (source, may_look_up) = match request.initiator() {
            // A public page may lead its tab to a local one, as a sign-in does when it returns.
            Some(initiator) if info.is_navigation && initiator.kind == InitiatorKind::TopFrame => {
                return true;
            }
            // The proxy refuses it. A name that is looked up could carry data too.
            Some(initiator) if !covers(&initiator.allowed_origins, &target.to_string()) => {
                return true;
            }
            // It passes on the navigations to its own site, with the headers of whichever page led
            // there.
            Some(initiator) if initiator.kind == InitiatorKind::ServiceWorker => {
                (initiator.source, true)
            }
            Some(initiator) => (referrer.unwrap_or(initiator.source), true),
            // Its frame has gone, and may have been a model's.
            None => (referrer.unwrap_or(Source::Unknown), false),
        };
        if self.guard.is_known_public(&target.host) || source == Source::Host(target.host.clone()) {
            return true;
        }
        self.is_local(&source).await || (may_look_up && !self.guard.is_local(&target.host).await)
    }

    /// Goes by what has been looked up already.
    pub fn is_known_local(&self, source: &Source) -> bool {
        match source {
            Source::Jobs => true,
            Source::Host(host) => self.guard.is_known_local(host),
            Source::Unknown => false,
        }
    }

    async fn is_local(&self, source: &Source) -> bool {
        match source {
            Source::Host(host) => self.guard.is_local(host).await,
            other => self.is_known_local(other),
        }
    }

    async fn is_public_and_opening(&self, host: Box<dyn ScriptHost>, socket: &Target) -> bool {
        !self.is_local(&host.initiator().source).await
            && host.may_be_opening_socket(&socket.host, socket.port).await
    }
}

impl SocketOpeners for LocalCalls {
    fn is_public_one_opening<'a>(&'a self, socket: &'a Target) -> BoxFuture<'a, bool> {
        let hosts = self.engine.script_hosts().into_iter();
        let asking = hosts
            .filter(|host| covers(&host.initiator().allowed_origins, &socket.to_string()))
            .map(|host| self.is_public_and_opening(host, socket));
        let asking = join_all(asking);
        Box::pin(async { asking.await.contains(&true) })
    }
}
