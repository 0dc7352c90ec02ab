//! What UOA does for the bearer of an account's token: settings and pairing tickets.

use std::time::Duration;

use drover_proto::{
    time::unix_ms,
    v1::{AccountPairing, Bookmarks, Problem},
};
use openidconnect::HttpResponse;
use reqwest::{Method, header};
use serde_json::{Value, json};

use super::{ProviderError, ProviderTokens, Uoa, read};
use crate::limits::MAX_UOA_BODY_BYTES;

const BOOKMARKS_PATH: &str = "/oauth/me/settings/browser/bookmarks";

#[derive(Default)]
pub(crate) struct AccountRequest {
    method: Method,
    path: &'static str,
    body: Option<Value>,
    if_match: Option<String>,
    /// Only a client of Kelpie's app may make it.
    pub(crate) needs_pairing_scope: bool,
}

pub(crate) struct AccountReply {
    issuer: String,
    response: HttpResponse,
}

impl AccountRequest {
    pub(crate) fn read_bookmarks() -> Self {
        Self {
            path: BOOKMARKS_PATH,
            ..Self::default()
        }
    }

    pub(crate) fn write_bookmarks(list: Vec<Value>, version: &str) -> Self {
        Self {
            method: Method::PUT,
            body: Some(json!({"value": list})),
            if_match: Some(version.to_owned()),
            ..Self::read_bookmarks()
        }
    }

    pub(crate) fn issue_pairing_ticket(pairing: &AccountPairing) -> Self {
        Self::pairing(
            "/oauth/kelpie/pair",
            json!({"challenge": pairing.challenge, "clientId": pairing.client_id}),
        )
    }

    pub(crate) fn check_pairing_ticket(pairing: &AccountPairing) -> Self {
        let AccountPairing {
            challenge,
            client_id,
            ticket,
        } = pairing;
        Self::pairing(
            "/oauth/kelpie/pair/validate",
            json!({"challenge": challenge, "clientId": client_id, "ticket": ticket}),
        )
    }

    /// Only bookmarks can be too large.
    pub(crate) fn check_size(&self) -> Result<(), Problem> {
        if self
            .body
            .as_ref()
            .is_some_and(|body| body.to_string().len() > MAX_UOA_BODY_BYTES)
        {
            let limit = MAX_UOA_BODY_BYTES >> 10;
            return Err(Problem::invalid(format!(
                "UOA keeps at most {limit} KiB of bookmarks; remove some"
            )));
        }
        Ok(())
    }

    fn pairing(path: &'static str, body: Value) -> Self {
        Self {
            method: Method::POST,
            path,
            body: Some(body),
            if_match: None,
            needs_pairing_scope: true,
        }
    }
}

impl Uoa {
    /// Returns `None` if UOA does not accept the access token.
    pub(crate) async fn ask(
        &self,
        tokens: &ProviderTokens,
        request: &AccountRequest,
    ) -> Result<Option<AccountReply>, ProviderError> {
        let mut builder = self.http.0.request(
            request.method.clone(),
            format!("{}{}", self.issuer, request.path),
        );
        if let Some(body) = &request.body {
            builder = builder.json(body);
        }
        if let Some(version) = &request.if_match {
            builder = builder.header(header::IF_MATCH, version);
        }
        let response = self.send(builder.bearer_auth(&tokens.access_token)).await?;
        if response.status() == 401 {
            return Ok(None);
        }
        Ok(Some(AccountReply {
            issuer: self.issuer.clone(),
            response,
        }))
    }
}

impl AccountReply {
    pub(crate) fn bookmarks(self) -> Result<Bookmarks, ProviderError> {
        let etag = self
            .response
            .headers()
            .get(header::ETAG)
            .and_then(|etag| etag.to_str().ok());
        let version = etag.unwrap_or_default().to_owned();
        let list = match &read::<Value>(self.response)?["value"] {
            Value::Null => "[]".to_owned(),
            list => list.to_string(),
        };
        Ok(Bookmarks {
            list,
            version,
            keeper: self.issuer,
            ..Bookmarks::default()
        })
    }

    /// Returns false if somebody else wrote first.
    pub(crate) fn stored(self) -> Result<bool, ProviderError> {
        match self.response.status().as_u16() {
            409 => Ok(false),
            413 => Err(ProviderError::Unavailable(
                "has no room for so many bookmarks".to_owned(),
            )),
            _ => read::<Value>(self.response).map(|_| true),
        }
    }

    pub(crate) fn pairing_ticket(self) -> Result<String, ProviderError> {
        let ticket = read::<Value>(self.response)?["pairing_ticket"]
            .as_str()
            .map(str::to_owned);
        ticket.ok_or_else(|| ProviderError::Unavailable("gave no ticket to pair with".to_owned()))
    }

    /// Returns how long the ticket remains valid, which is zero for an invalid one. UOA may also
    /// answer that with a 400.
    pub(crate) fn pairing_validity(self) -> Result<Duration, ProviderError> {
        let verdict: Value = if self.response.status() == 400 {
            Value::Null
        } else {
            read(self.response)?
        };
        let until_ms = verdict["expires_at"]
            .as_u64()
            .filter(|_| verdict["active"] == true);
        Ok(Duration::from_millis(
            until_ms.unwrap_or(0).saturating_sub(unix_ms()),
        ))
    }
}
