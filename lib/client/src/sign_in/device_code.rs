//! Signing in by a code that a person enters on another device (RFC 8628).

use std::{
    io,
    pin::Pin,
    sync::{Mutex, MutexGuard, PoisonError},
};

use drover_proto::{ErrorCode, text::inert_line, v1::Problem};
use drover_transport::{Connection, Dialer};
use oauth2::{
    AsyncHttpClient, DeviceAuthorizationUrl, DeviceCodeErrorResponseType, HttpRequest,
    HttpResponse, RequestTokenError, StandardDeviceAuthorizationResponse,
};

use super::{
    Console, Scope, Tokens,
    oauth::{self, Http},
};

pub(super) struct DeviceCode<'a> {
    http: ReconnectingHttp<'a>,
    details: StandardDeviceAuthorizationResponse,
}

/// Dials again when it has to, since a person may take longer than a connection lasts.
struct ReconnectingHttp<'a> {
    dialer: &'a Dialer,
    last: Mutex<Option<Connection>>,
}

impl<'a> DeviceCode<'a> {
    pub(super) async fn start(dialer: &'a Dialer, scope: Scope) -> Result<Self, Problem> {
        let endpoint = DeviceAuthorizationUrl::from_url(oauth::endpoint(&dialer.url, "device")?);
        let client = oauth::client(&dialer.url)?.set_device_authorization_url(endpoint);
        let http = ReconnectingHttp {
            dialer,
            last: Mutex::default(),
        };
        let request = client
            .exchange_device_code()
            .add_scope(oauth2::Scope::new(scope.name().to_owned()));
        let details = request.request_async(&http).await.map_err(oauth::failed)?;
        Ok(Self { http, details })
    }

    pub(super) fn show(&self, console: &impl Console) {
        let address = inert_line(self.details.verification_uri());
        let code = inert_line(self.details.user_code().secret());
        console.say(&format!(
            "In a browser on any device, open\n\n  {address}\n\nand enter the code {code}\n\n"
        ));
    }

    pub(super) async fn wait(&self) -> Result<Tokens, Problem> {
        let client = oauth::client(&self.http.dialer.url)?;
        let polling = client.exchange_device_access_token(&self.details);
        let reply = polling
            .request_async(&self.http, tokio::time::sleep, None)
            .await
            .map_err(|error| match error {
                RequestTokenError::ServerResponse(error)
                    if *error.error() == DeviceCodeErrorResponseType::ExpiredToken =>
                {
                    Problem::new(
                        ErrorCode::NotSignedIn,
                        "the code has expired, or the relay has restarted; sign in again",
                    )
                }
                RequestTokenError::ServerResponse(error) => {
                    let why = error
                        .error_description()
                        .map_or(error.error().as_ref(), String::as_str);
                    Problem::new(ErrorCode::NotSignedIn, inert_line(why))
                }
                other => oauth::unexpected_answer(&other.to_string()),
            });
        oauth::tokens(reply?)
    }
}

impl ReconnectingHttp<'_> {
    fn last(&self) -> MutexGuard<'_, Option<Connection>> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'c> AsyncHttpClient<'c> for ReconnectingHttp<'_> {
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let last = self.last().take().filter(|last| !last.is_closed());
            let connection = match last {
                Some(connection) => connection,
                None => self
                    .dialer
                    .connect()
                    .await
                    .map_err(|error| io::Error::other(Problem::from(error)))?,
            };
            let response = Http(&connection).call(request).await?;
            *self.last() = Some(connection);
            Ok(response)
        })
    }
}
