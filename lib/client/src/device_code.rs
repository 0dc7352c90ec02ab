//! Signing in by a code that a person enters on another device (RFC 8628).

use std::{io, pin::Pin, sync::Mutex};

use drover_proto::{ErrorCode, text::inert_line, v1::Problem};
use drover_transport::{Connection, Dialer};
use oauth2::{
    AsyncHttpClient, DeviceAuthorizationUrl, DeviceCodeErrorResponseType, HttpRequest,
    HttpResponse, RequestTokenError, StandardDeviceAuthorizationResponse,
};

use crate::{
    Console, Scope, Tokens,
    oauth::{self, Http},
};

pub(crate) struct DeviceCode<'a> {
    line: Redialling<'a>,
    details: StandardDeviceAuthorizationResponse,
}

/// A person may take longer than a connection lasts.
struct Redialling<'a> {
    dialer: &'a Dialer,
    last: Mutex<Option<Connection>>,
}

impl<'a> DeviceCode<'a> {
    pub(crate) async fn start(dialer: &'a Dialer, scope: Scope) -> Result<Self, Problem> {
        let endpoint = DeviceAuthorizationUrl::from_url(oauth::endpoint(&dialer.url, "device")?);
        let client = oauth::client(&dialer.url)?.set_device_authorization_url(endpoint);
        let line = Redialling {
            dialer,
            last: Mutex::default(),
        };
        let request = client
            .exchange_device_code()
            .add_scope(oauth2::Scope::new(scope.name().to_owned()));
        let details = request.request_async(&line).await.map_err(oauth::failed)?;
        Ok(Self { line, details })
    }

    pub(crate) fn show(&self, console: &impl Console) {
        let [address, code] = [
            &**self.details.verification_uri(),
            self.details.user_code().secret(),
        ]
        .map(|it| inert_line(it));
        console.say(&format!(
            "In a browser on any device, open\n\n  {address}\n\nand enter the code {code}\n\n"
        ));
    }

    pub(crate) async fn wait(&self) -> Result<Tokens, Problem> {
        let client = oauth::client(&self.line.dialer.url)?;
        let polling = client.exchange_device_access_token(&self.details);
        let reply = polling
            .request_async(&self.line, tokio::time::sleep, None)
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
                other => oauth::strange(&other.to_string()),
            });
        oauth::tokens(reply?)
    }
}

impl<'c> AsyncHttpClient<'c> for Redialling<'_> {
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let last = self
                .last
                .lock()
                .ok()
                .and_then(|mut last| last.take())
                .filter(|last| !last.is_closed());
            let connection = match last {
                Some(connection) => connection,
                None => self
                    .dialer
                    .connect()
                    .await
                    .map_err(|error| io::Error::other(Problem::from(error)))?,
            };
            let response = Http(&connection).call(request).await?;
            drop(self.last.lock().map(|mut last| *last = Some(connection)));
            Ok(response)
        })
    }
}
