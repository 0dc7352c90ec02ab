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

use super::error::ProviderError;
use crate::limits::{DISCOVERY_LIFETIME, MAX_PROVIDER_REPLY_BYTES, PROVIDER_TIMEOUT};

/// This is well below any server's own limit, since a request that meets a closing connection
/// cannot safely be repeated.
const MAX_IDLE: Duration = Duration::from_millis(500);

/// The HTTP client for providers. It follows no redirect, since requests carry secrets, and it
/// honours `HTTPS_PROXY`.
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
            match Certificate::from_pem_bundle(pem.replace('\u{feff}', "").as_bytes()) {
                Ok(roots) if !roots.is_empty() => builder = builder.tls_certs_only(roots),
                _ => {
                    return Err(Problem::invalid(
                        "--provider-ca holds no certificate; give a PEM file",
                    ));
                }
            }
        }
        builder.build().map(Self).map_err(|error| {
            Problem::invalid(format!(
                "cannot set up HTTPS ({error}); check the CA certificates"
            ))
        })
    }

    pub(super) async fn send(
        &self,
        request: reqwest::Result<reqwest::Request>,
    ) -> io::Result<HttpResponse> {
        let request = request.map_err(io::Error::other)?;
        require_https(request.url()).map_err(io::Error::other)?;
        let mut reply = self.0.execute(request).await.map_err(io::Error::other)?;
        let mut response = HttpResponse::default();
        *response.status_mut() = reply.status();
        *response.headers_mut() = reply.headers().clone();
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
pub(super) struct StatusRecorder {
    http: Http,
    status: OnceLock<StatusCode>,
}

impl StatusRecorder {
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

impl<'c> AsyncHttpClient<'c> for StatusRecorder {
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
pub(super) fn require_https(url: &Url) -> Result<(), Problem> {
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

/// Keeps a provider's metadata and keys for a while.
pub(super) struct DiscoveryCache<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for DiscoveryCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> DiscoveryCache<T> {
    /// Awaits `fetch` only if nothing recent is kept, or if `refetch` is set.
    pub(super) async fn get(
        &self,
        refetch: bool,
        fetch: impl Future<Output = Result<T, ProviderError>>,
    ) -> Result<Arc<T>, ProviderError> {
        if !refetch && let Some(value) = self.cached(Instant::now()) {
            return Ok(value);
        }
        let value = Arc::new(fetch.await?);
        self.store(value.clone(), Instant::now());
        Ok(value)
    }

    fn cached(&self, now: Instant) -> Option<Arc<T>> {
        let (fetched_at, value) = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()?;
        (now.duration_since(fetched_at) < DISCOVERY_LIFETIME).then_some(value)
    }

    fn store(&self, value: Arc<T>, now: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((now, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_provider_publishes_is_kept_only_for_its_lifetime() {
        let cache = DiscoveryCache::default();
        let start = Instant::now();
        assert_eq!(cache.cached(start), None);
        cache.store(Arc::new("keys"), start);
        let end = start + DISCOVERY_LIFETIME;
        assert_eq!(
            cache.cached(end - Duration::from_millis(1)),
            Some(Arc::new("keys"))
        );
        assert_eq!(cache.cached(end), None);
    }
}
