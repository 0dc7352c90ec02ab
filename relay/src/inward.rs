//! The way by which the relay's own assistant and MCP server call its API. They pass the gate like
//! anybody else.

use std::sync::{Arc, OnceLock};

use axum::Router;
use drover_assistant::{Actor, Host};
use drover_mcp::Line;
use drover_ops::access::Permission;
use drover_proto::{
    header,
    v1::{ModelLimits, PermissionClass, Problem},
};
use tonic::{Status, body::Body};
use tower::{ServiceExt, service_fn};

use crate::{access::Who, hub::Hub};

#[derive(Clone)]
pub(crate) struct Inward {
    hub: Hub,
    /// The operators' services. Those need the assistant, so they are made after this.
    pub api: Arc<OnceLock<Router>>,
}

impl Inward {
    pub(crate) fn new(hub: Hub) -> Self {
        Self {
            hub,
            api: Arc::default(),
        }
    }

    /// `sign` says who is calling.
    pub(crate) fn signed(
        &self,
        model: Option<ModelLimits>,
        sign: impl Fn(&mut axum::http::Request<Body>) + Clone + Send + Sync + 'static,
    ) -> Line {
        let (api, model) = (
            self.api.clone(),
            model.and_then(|model| model.to_header().parse::<axum::http::HeaderValue>().ok()),
        );
        Line::new(service_fn(move |mut request: axum::http::Request<Body>| {
            sign(&mut request);
            request.headers_mut().extend(
                model
                    .clone()
                    .map(|model| (axum::http::HeaderName::from_static(header::MODEL), model)),
            );
            let api = api.get().cloned();
            async move {
                let Ok(response) = api
                    .ok_or_else(|| Status::unavailable("the relay is starting"))?
                    .oneshot(request)
                    .await;
                Ok(response.map(Body::new))
            }
        }))
    }
}

impl Host for Inward {
    /// Nothing that comes over the network can carry an extension.
    fn line(&self, actor: &Actor, model: Option<ModelLimits>) -> Line {
        let actor = actor.clone();
        self.signed(model, move |request| {
            drop(request.extensions_mut().insert(actor.clone()))
        })
    }

    fn secrets(&self) -> Result<Vec<(String, String)>, Problem> {
        self.hub.with(|state| state.vault.values())?
    }

    fn audit(&self, actor: &str, action: &'static str, subject: &str, detail: String) {
        drop(
            self.hub
                .with(|state| state.audit(actor, action, subject, detail)),
        );
    }

    fn may_teach(&self, actor: &Actor, node: Option<&str>) -> bool {
        let who = Who {
            token: actor.token.clone(),
            ..Who::person(&actor.person)
        };
        let may = self.hub.with(|state| {
            state.rights(&who).is_ok_and(|rights| match node {
                Some(id) => state.record(id).is_some_and(|node| {
                    rights.allows(node, &Permission::of(PermissionClass::Change))
                }),
                None => rights.is_granted(PermissionClass::Change),
            })
        });
        may.unwrap_or(false)
    }
}
