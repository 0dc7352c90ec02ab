//! Which path does what, and who may use it.

use std::net::IpAddr;

use drover_kelpie::lan::{
    ApiError, DROVER_MODEL,
    pairing::{AccountStep, PairRequest},
};
use drover_proto::v1::Problem;
use drover_runtime::Executor;
use http::{Method, Request, request::Parts};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{
    advert,
    api::Api,
    requests::{self, HttpResponse, MAX_BODY_BYTES, MAX_OPEN_BODY_BYTES, json_response},
};

impl<E: Executor> Api<E> {
    pub async fn respond(&self, request: Request<Incoming>, peer: IpAddr) -> HttpResponse {
        let (head, body) = request.into_parts();
        match self.route(&head, body, peer).await {
            Ok(response) => response,
            Err(error) => json_response(error.status, &error.body()),
        }
    }

    async fn route(
        &self,
        head: &Parts,
        body: Incoming,
        peer: IpAddr,
    ) -> Result<HttpResponse, ApiError> {
        requests::check_head(head, &advert::host_names(&self.state))?;
        let caller = self.authenticate(head, peer).await;
        match (&head.method, head.uri.path(), caller) {
            (&Method::GET, "/health", _) => Ok(json_response(200, &json!({"status": "ok"}))),
            (&Method::GET | &Method::POST, "/v1/get-device-info", caller) => {
                Ok(json_response(200, &self.device_info(caller, peer).await))
            }
            (&Method::POST, "/v1/pair", _) => self.pair(head, body, peer).await,
            (&Method::GET, "/v1/pair/status", _) => self.pairing_status(head, peer),
            // All that follows is only for those who are paired.
            (_, _, None) => Err(ApiError::new(
                401,
                "UNAUTHORIZED",
                "pair with this device first",
            )),
            (&Method::DELETE, "/v1/pair", Some(_)) => self.unpair(head),
            (_, "/mcp", Some(caller)) => self.mcp(head, body, &caller).await,
            (method, path, Some(caller)) => {
                let is_allowed = method == Method::POST || path.ends_with("3d-status");
                let name = match path.strip_prefix("/v1/") {
                    Some(name) if is_allowed => name,
                    _ => {
                        return Err(ApiError::new(
                            404,
                            "NOT_FOUND",
                            "each method is POST /v1/METHOD",
                        ));
                    }
                };
                let params = requests::read_json(head, body, MAX_BODY_BYTES).await?;
                Ok(self.call(name, params, &caller).await?.into_response())
            }
        }
    }

    async fn pair(
        &self,
        head: &Parts,
        body: Incoming,
        peer: IpAddr,
    ) -> Result<HttpResponse, ApiError> {
        if !requests::is_json(&head.headers) {
            return Err(ApiError::new(
                415,
                "UNSUPPORTED_MEDIA_TYPE",
                "send Content-Type: application/json",
            ));
        }
        let fields = requests::read_json(head, body, MAX_OPEN_BODY_BYTES).await?;
        let request: PairRequest = serde_json::from_value(fields)
            .map_err(|error| ApiError::new(400, "INVALID_PARAMS", error))?;
        if let Some(step) = request.account_step()? {
            return self.pair_by_account(step, peer).await;
        }
        let asked = self
            .state
            .with_pairings(|pairings| pairings.ask(request, peer));
        let reply = asked.map_err(storage_error)??;
        if reply["approvalRequired"] == true {
            tracing::info!("{peer} asks to pair; `drover pairing` shows who, and how to answer");
        }
        Ok(json_response(202, &reply))
    }

    fn pairing_status(&self, head: &Parts, peer: IpAddr) -> Result<HttpResponse, ApiError> {
        let query = head.uri.query().unwrap_or_default();
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        let Some((_, secret)) =
            pairs.find(|(name, value)| name == "requestId" && !value.is_empty())
        else {
            return Err(ApiError::new(
                400,
                "MISSING_PARAM",
                "give the `requestId` that pairing began with",
            ));
        };
        let status = match self
            .state
            .with_pairings(|pairings| pairings.poll(&secret, peer))
        {
            Ok(status) => status,
            Err(problem) => {
                tracing::debug!("a pairing was not stored: {problem}");
                json!({"status": "error"})
            }
        };
        Ok(json_response(200, &status))
    }

    fn unpair(&self, head: &Parts) -> Result<HttpResponse, ApiError> {
        // A program on this machine may have come in with no token.
        let token = requests::bearer(&head.headers).unwrap_or_default();
        self.state.with_accounts(|accounts| accounts.leave(token));
        self.state
            .with_pairings(|pairings| pairings.leave(token))
            .map_err(storage_error)?;
        Ok(json_response(200, &json!({"success": true})))
    }

    async fn pair_by_account(
        &self,
        step: AccountStep,
        peer: IpAddr,
    ) -> Result<HttpResponse, ApiError> {
        const UNAVAILABLE: &str = "ACCOUNT_PAIRING_UNAVAILABLE";
        let Some(account) = self
            .account
            .as_ref()
            .filter(|account| account.is_signed_in())
        else {
            return Err(ApiError::new(
                409,
                UNAVAILABLE,
                "nobody is signed in here; pair by approval",
            ));
        };
        let pairing = match step {
            AccountStep::Ask { client_id, name } => {
                let challenge = self
                    .state
                    .with_accounts(|accounts| accounts.challenge(client_id, name, peer))?;
                return Ok(json_response(202, &challenge));
            }
            AccountStep::Answer(pairing) => pairing,
        };
        self.state
            .with_accounts(|accounts| accounts.attempt(&pairing, peer))?;
        let verdict = match account.check_pairing(pairing.clone()).await {
            Ok(verdict) => verdict,
            Err(problem) => {
                tracing::info!("cannot check the account of {peer}: {problem}");
                let message = "the device cannot have the ticket checked; its log says why";
                return Err(ApiError::new(503, UNAVAILABLE, message));
            }
        };
        let approval = self
            .state
            .with_accounts(|accounts| accounts.conclude(pairing, verdict))?;
        Ok(json_response(200, &approval))
    }

    /// Anybody is told who the device is. A caller who is paired gets the executor's answer too.
    async fn device_info(&self, caller: Option<String>, peer: IpAddr) -> Value {
        let mut info = json!({});
        if let Some(caller) = caller
            && let Ok(reply) = self.call("get-device-info", json!({}), &caller).await
            && reply.status == 200
        {
            info = reply.body;
            info["device"]["id"] = self.state.id.as_str().into();
        }
        let trusted = self.state.trusts_loopback;
        info["id"] = self.state.id.as_str().into();
        info["name"] = self.node.name().into();
        info["model"] = DROVER_MODEL.into();
        info["platform"] = std::env::consts::OS.into();
        info["version"] = env!("CARGO_PKG_VERSION").into();
        info["requiresPairing"] = (!(trusted && peer.is_loopback())).into();
        info["approvalMode"] = "computer-key".into();
        info["localhostTrusted"] = trusted.into();
        info
    }
}

fn storage_error(problem: Problem) -> ApiError {
    ApiError::new(500, "STORAGE_WRITE_FAILED", problem)
}
