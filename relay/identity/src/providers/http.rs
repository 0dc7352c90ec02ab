//! Bounded requests to a provider, and a short memory of what it publishes.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use drover_proto::v1::Problem;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::{Certificate, Client, StatusCode, redirect::Policy};
use url::{Host, Url};

use super::Fault;
use crate::limits::{DISCOVERY_LIFETIME, MAX_PROVIDER_REPLY_BYTES, PROVIDER_TIMEOUT};

/// Well below any server's own, since a request that meets a closing connection cannot safely be
/// repeated.
const MAX_IDLE: Duration = Duration::from_millis(500);

/// Follows no redirect, since requests carry secrets. It honours `HTTPS_PROXY`.
#[derive(Clone)]
pub struct Http(pub(super) Client);

impl Http {
    /// `roots` is PEM, trusted instead of the system's.
    pub fn new(roots: Option<&str>) -> Result<Self, Problem> {
        let mut builder = Client::builder()
            .timeout(PROVIDER_TIMEOUT)
            .redirect(Policy::none())
            .pool_idle_timeout(MAX_IDLE);
        if let Some(pem) = roots {
            let roots = Certificate::from_pem_bundle(pem.replace('\u{feff}', "").as_bytes())
                .unwrap_or_default();
            if roots.is_empty() {
                return Err(Problem::invalid(
                    "--provider-ca holds no certificate; give a PEM file",
                ));
            }
            builder = builder.tls_certs_only(roots);
        }
        let failed = |error| {
            Problem::invalid(format!(
                "cannot set up HTTPS ({error}); check the CA certificates"
            ))
        };
        builder.build().map(Self).map_err(failed)
    }

    pub(super) async fn send(
        &self,
        request: reqwest::Result<reqwest::Request>,
    ) -> io::Result<HttpResponse> {
        let request = request.map_err(io::Error::other)?;
        check_private(request.url()).map_err(io::Error::other)?;
        let mut reply = self.0.execute(request).await.map_err(io::Error::other)?;
        let mut response = HttpResponse::default();
        (*response.status_mut(), *response.headers_mut()) =
            (reply.status(), reply.headers().clone());
        while let Some(chunk) = reply.chunk().await.map_err(io::Error::other)? {
            response.body_mut().extend(chunk);
            if response.body().len() > MAX_PROVIDER_REPLY_BYTES {
                return Err(io::Error::other(format!(
                    "the reply has more than {MAX_PROVIDER_REPLY_BYTES} bytes"
                )));
            }
        }
        Ok(response)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request.try_into()))
    }
}

/// Makes one request and keeps its status, which the OAuth library leaves out of its errors.
pub(super) struct WithStatus {
    http: Http,
    status: OnceLock<StatusCode>,
}

impl WithStatus {
    pub(super) fn new(http: &Http) -> Self {
        Self {
            http: http.clone(),
            status: OnceLock::new(),
        }
    }

    pub(super) fn status(&self) -> Option<StatusCode> {
        self.status.get().copied()
    }
}

impl<'c> AsyncHttpClient<'c> for WithStatus {
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let response = self.http.send(request.try_into()).await?;
            self.status.get_or_init(|| response.status());
            Ok(response)
        })
    }
}

/// Refuses an address whose traffic others could read.
pub(super) fn check_private(url: &Url) -> Result<(), Problem> {
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_local => Ok(()),
        _ => Err(Problem::invalid(format!(
            "{url} must start with https://, since secrets go there"
        ))),
    }
}

pub(super) struct Published<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Published<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Published<T> {
    /// `afresh` passes over what is remembered.
    pub(super) async fn get(
        &self,
        afresh: bool,
        fetch: impl Future<Output = Result<T, Fault>>,
    ) -> Result<Arc<T>, Fault> {
        let lifetime = if afresh {
            Duration::ZERO
        } else {
            DISCOVERY_LIFETIME
        };
        let known = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        if let Some((_, value)) = known.filter(|(at, _)| at.elapsed() < lifetime) {
            return Ok(value);
        }
        let value = Arc::new(fetch.await?);
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((Instant::now(), value.clone()));
        Ok(value)
    }
}
