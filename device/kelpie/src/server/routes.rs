//! Which path does what, and who may use it.

use std::{net::IpAddr, sync::Arc};

use drover_client::Account;
use drover_runtime::{Desk, Executor};
use http::{Method, Request, request::Parts};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{
    State, advert,
    gates::{self, Answer, MAX_BODY_BYTES, MAX_OPEN_BODY_BYTES, Refusal, answer},
    pairing::{AccountStep, Application, digest},
};
use crate::lock;

pub struct Site<E> {
    pub(super) state: Arc<State>,
    pub desk: Desk,
    /// Set if the device links by a person's sign-in.
    pub account: Option<Account>,
    pub executor: Arc<E>,
}

impl<E: Executor> Site<E> {
    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Answer {
        let (head, body) = request.into_parts();
        self.route(&head, body, peer)
            .await
            .unwrap_or_else(|refusal| answer(refusal.status, &refusal.body()))
    }

    async fn route(&self, head: &Parts, body: Incoming, peer: IpAddr) -> Result<Answer, Refusal> {
        gates::check_head(head, &advert::host_names(&self.state))?;
        let caller = self.caller(head, peer).await;
        let admitted = || {
            caller
                .clone()
                .ok_or_else(|| Refusal::new(401, "UNAUTHORIZED", "pair with this device first"))
        };
        let unwritable = |problem| Refusal::new(500, "STORAGE_WRITE_FAILED", problem);
        match (&head.method, head.uri.path()) {
            (&Method::GET, "/health") => Ok(answer(200, &json!({"status": "ok"}))),
            (&Method::GET | &Method::POST, "/v1/get-device-info") => {
                Ok(answer(200, &self.introduce(caller, peer).await))
            }
            (&Method::POST, "/v1/pair") => {
                if !gates::is_json(&head.headers) {
                    return Err(Refusal::new(
                        415,
                        "UNSUPPORTED_MEDIA_TYPE",
                        "send Content-Type: application/json",
                    ));
                }
                let fields = gates::read_json(head, body, MAX_OPEN_BODY_BYTES).await?;
                let application: Application = serde_json::from_value(fields)
                    .map_err(|error| Refusal::new(400, "INVALID_PARAMS", error))?;
                if let Some(step) = application.account_step()? {
                    return self.pair_by_account(step, peer).await;
                }
                let reply = self
                    .state
                    .change(|pairings| pairings.apply(application, peer))
                    .map_err(unwritable)??;
                if reply["approvalRequired"] == true {
                    tracing::info!(
                        "{peer} asks to pair; `drover pairing` shows who, and how to answer"
                    );
                }
                Ok(answer(202, &reply))
            }
            (&Method::GET, "/v1/pair/status") => {
                let mut query =
                    url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
                let (_, secret) = query
                    .find(|(name, value)| name == "requestId" && !value.is_empty())
                    .ok_or_else(|| {
                        Refusal::new(
                            400,
                            "MISSING_PARAM",
                            "give the `requestId` that pairing began with",
                        )
                    })?;
                let status = self.state.change(|pairings| pairings.poll(&secret, peer));
                Ok(answer(
                    200,
                    &status.unwrap_or_else(|_| json!({"status": "error"})),
                ))
            }
            (&Method::DELETE, "/v1/pair") => {
                admitted()?;
                let token = gates::bearer(&head.headers).unwrap_or_default();
                self.state.with_accounts(|accounts| accounts.leave(token));
                self.state
                    .change(|pairings| pairings.leave(token))
                    .map_err(unwritable)?;
                Ok(answer(200, &json!({"success": true})))
            }
            (_, "/mcp") => self.mcp(head, body, &admitted()?).await,
            (method, path) => {
                let caller = admitted()?;
                let name = path
                    .strip_prefix("/v1/")
                    .filter(|_| method == Method::POST || path.ends_with("3d-status"));
                let name = name.ok_or_else(|| {
                    Refusal::new(404, "NOT_FOUND", "each method is POST /v1/METHOD")
                })?;
                Ok(self
                    .call(
                        name,
                        gates::read_json(head, body, MAX_BODY_BYTES).await?,
                        &caller,
                    )
                    .await?
                    .into_answer())
            }
        }
    }

    async fn pair_by_account(&self, step: AccountStep, peer: IpAddr) -> Result<Answer, Refusal> {
        let unavailable =
            |status, why: String| Refusal::new(status, "ACCOUNT_PAIRING_UNAVAILABLE", why);
        let account = self
            .account
            .as_ref()
            .filter(|account| account.is_signed_in());
        let account = account
            .ok_or_else(|| unavailable(409, "nobody is signed in here; pair by approval".into()))?;
        let pairing = match step {
            AccountStep::Ask { client_id, name } => {
                return Ok(answer(
                    202,
                    &self
                        .state
                        .with_accounts(|accounts| accounts.challenge(client_id, name, peer))?,
                ));
            }
            AccountStep::Answer(pairing) => pairing,
        };
        self.state
            .with_accounts(|accounts| accounts.attempt(&pairing, peer))?;
        let verdict = account
            .check_pairing(pairing.clone())
            .await
            .map_err(|problem| {
                tracing::info!("cannot check the account of {peer}: {problem}");
                unavailable(
                    503,
                    "the device cannot have the ticket checked; its log says why".into(),
                )
            })?;
        Ok(answer(
            200,
            &self
                .state
                .with_accounts(|accounts| accounts.conclude(pairing, verdict))?,
        ))
    }

    /// Fails closed while the relay cannot be asked. The grant may be revoked meanwhile, so it is
    /// looked up twice.
    async fn account_holder(&self, token: &str) -> Option<String> {
        let grant = || self.state.with_accounts(|accounts| accounts.grant(token));
        let verdict = self
            .account
            .as_ref()?
            .check_pairing(grant()?.pairing)
            .await
            .ok()?;
        grant()
            .filter(|grant| grant.is_upheld_by(&verdict))
            .map(|grant| grant.name)
    }

    /// What to call whoever sent the request, if they may come in.
    async fn caller(&self, head: &Parts, peer: IpAddr) -> Option<String> {
        let token = gates::bearer(&head.headers);
        let has_launch_token =
            token.is_some_and(|token| digest(token) == digest(&self.state.launch_token));
        let paired = token.and_then(|token| lock(&self.state.pairings).holder(token));
        let paired = match token {
            Some(token) if paired.is_none() => self.account_holder(token).await,
            _ => paired,
        };
        let local = peer.is_loopback() && (self.state.trusts_loopback || has_launch_token);
        paired
            .map(|name| format!("{name} at {peer}"))
            .or(local.then(|| "a program on this machine".to_owned()))
    }

    async fn introduce(&self, caller: Option<String>, peer: IpAddr) -> Value {
        let mut info = json!({});
        if let Some(caller) = caller
            && let Ok(reply) = self.call("get-device-info", json!({}), &caller).await
            && reply.status == 200
        {
            info = reply.body;
            info["device"]["id"] = self.state.id.as_str().into();
        }
        let trusted = self.state.trusts_loopback;
        let open = json!({
            "id": self.state.id, "name": self.desk.name(), "model": advert::MODEL, "platform": std::env::consts::OS,
            "version": env!("CARGO_PKG_VERSION"), "requiresPairing": !(trusted && peer.is_loopback()),
            "approvalMode": "computer-key", "localhostTrusted": trusted,
        });
        open.as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| info[key] = value.clone());
        info
    }
}
