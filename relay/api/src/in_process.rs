//! How the relay's own assistant and MCP server call its API. They are authenticated and authorised
//! like anybody else.

use std::sync::{Arc, OnceLock};

use axum::Router;
use drover_assistant::{Actor, Host};
use drover_core::{Core, commands::Audit};
use drover_mcp::Channel;
use drover_ops::access::Permission;
use drover_proto::{
    header,
    v1::{ModelLimits, PermissionClass, Problem},
};
use drover_store::SharedState;
use tonic::{Status, body::Body};
use tower::{ServiceExt, service_fn};

use crate::auth::principal_of;

#[derive(Clone)]
pub struct InProcessClient {
    state: SharedState,
    /// The operators' services. Those need the assistant, so they are made after this.
    pub api: Arc<OnceLock<Router>>,
}

impl InProcessClient {
    pub fn new(state: SharedState) -> Self {
        Self {
            state,
            api: Arc::default(),
        }
    }

    /// `sign` says who is calling.
    pub fn signed(
        &self,
        model: Option<ModelLimits>,
        sign: impl Fn(&mut axum::http::Request<Body>) + Clone + Send + Sync + 'static,
    ) -> Channel {
        let api = self.api.clone();
        let limits = model.map(|model| model.to_header());
        Channel::new(service_fn(move |mut request: axum::http::Request<Body>| {
            sign(&mut request);
            let api = api.get().cloned();
            let limits = limits.clone();
            async move {
                if let Some(limits) = limits {
                    // Without its limits a model would act with all of its person's rights.
                    let value: axum::http::HeaderValue = limits.parse().map_err(|_| {
                        Status::internal("the model's limits do not fit in a header")
                    })?;
                    request.headers_mut().append(header::MODEL, value);
                }
                let Ok(response) = api
                    .ok_or_else(|| Status::unavailable("the relay is starting"))?
                    .oneshot(request)
                    .await;
                Ok(response.map(Body::new))
            }
        }))
    }
}

impl Host for InProcessClient {
    /// Nothing that comes over the network can carry an extension.
    fn channel(&self, actor: &Actor, model: Option<ModelLimits>) -> Channel {
        let actor = actor.clone();
        self.signed(model, move |request| {
            request.extensions_mut().insert(actor.clone());
        })
    }

    fn secrets(&self) -> Result<Vec<(String, String)>, Problem> {
        self.state.read(Core::secret_values)?
    }

    fn audit(&self, actor: &str, action: &'static str, subject: &str, detail: String) {
        self.state.tell(Audit {
            actor,
            action,
            subject,
            detail,
        });
    }

    fn may_write_memory(&self, actor: &Actor, node: Option<&str>) -> bool {
        let principal = principal_of(actor);
        let may = self.state.read(|core| {
            core.rights(&principal).is_ok_and(|rights| match node {
                Some(id) => core.record(id).is_some_and(|node| {
                    rights.allows(node, &Permission::of(PermissionClass::Change))
                }),
                None => rights.is_granted(PermissionClass::Change),
            })
        });
        may.unwrap_or(false)
    }
}
