//! The flags for NATS, and the connection that they describe.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, ensure};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use drover_proto::text::inert_line;
use percent_encoding::percent_decode_str;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::private_flag::Private;

#[derive(clap::Args, Debug, Clone)]
#[group(id = "nats_options")]
pub(crate) struct Options {
    /// A NATS server, by which the relays tell each other at once that one has come or gone;
    /// repeatable
    #[arg(long, value_name = "URL", requires = "database", value_parser = Private::<ServerAddr>::PARSER)]
    nats: Vec<ServerAddr>,

    /// Sign in to NATS with this credentials file, which holds a user's JWT and seed
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_credentials: Option<PathBuf>,

    /// Reach NATS only over TLS, and trust only the roots in this PEM file [default: the system's
    /// roots]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_ca: Option<PathBuf>,
}

impl Options {
    /// Returns `None` if no server is given. It does not wait for a server, and keeps trying for
    /// one.
    pub(crate) async fn connect(&self) -> anyhow::Result<Option<Client>> {
        if self.nats.is_empty() {
            return Ok(None);
        }
        for server in &self.nats {
            check_address(server)?;
        }
        // A client that keeps trying tells only the kind of an error, so one that tries once finds
        // out the cause.
        let first_try = self.client_options().await?.connect(self.nats.clone());
        tokio::spawn(async {
            if let Err(error) = first_try.await {
                let why = inert_line(&error.to_string());
                let advice = match error.kind() {
                    ConnectErrorKind::AuthorizationViolation => {
                        "; check the password, token or credentials file"
                    }
                    _ if why.contains("UnknownIssuer") => "; give its CA with --nats-ca",
                    _ if why.contains("certificate") => {
                        "; give --nats a name that is in the server's certificate"
                    }
                    _ => "",
                };
                tracing::warn!("cannot use NATS at first: {why}{advice}");
            }
        });
        let options = self.client_options().await?;
        let last_error = Mutex::new(None);
        let options = options
            .name("drover")
            .no_echo()
            .retry_on_initial_connect()
            .event_callback(move |event| {
                log(
                    &event,
                    &mut last_error.lock().unwrap_or_else(PoisonError::into_inner),
                );
                std::future::ready(())
            });
        Ok(Some(options.connect(self.nats.as_slice()).await?))
    }

    async fn client_options(&self) -> anyhow::Result<ConnectOptions> {
        let options = self.with_credentials().await?;
        let Some(path) = &self.nats_ca else {
            return Ok(options);
        };
        // The client reads the file only when it connects, and would then fail at each try.
        CertificateDer::from_pem_file(path).with_context(|| {
            format!(
                "--nats-ca: {} holds no PEM certificate that can be read",
                path.display()
            )
        })?;
        Ok(options
            .add_root_certificates(path.clone())
            .require_tls(true))
    }

    /// The client has one set of credentials for all servers, and reads none from their addresses.
    async fn with_credentials(&self) -> anyhow::Result<ConnectOptions> {
        let mut given: Vec<(&str, Option<&str>)> = Vec::new();
        for server in &self.nats {
            if server.username().is_some() || server.password().is_some() {
                given.push((server.username().unwrap_or_default(), server.password()));
            }
        }
        given.dedup();
        ensure!(
            given.len() <= 1,
            "the --nats addresses have different credentials; give them all the same"
        );
        if let Some(path) = &self.nats_credentials {
            ensure!(
                given.is_empty(),
                "give NATS's credentials in --nats or in --nats-credentials, and not in both"
            );
            let read = ConnectOptions::with_credentials_file(path).await;
            return read
                .with_context(|| format!("--nats-credentials: cannot use {}", path.display()));
        }
        Ok(match given.first() {
            Some((user, Some(password))) => {
                ConnectOptions::with_user_and_password(decode(user)?, decode(password)?)
            }
            Some((token, None)) => ConnectOptions::with_token(decode(token)?),
            None => ConnectOptions::new(),
        })
    }
}

fn check_address(server: &ServerAddr) -> anyhow::Result<()> {
    ensure!(
        !server.is_websocket(),
        "--nats takes nats:// and tls:// addresses, and no WebSocket"
    );
    let url = server.clone().into_inner();
    ensure!(
        ["", "/"].contains(&url.path()) && url.query().is_none() && url.fragment().is_none(),
        "a --nats address has no path or parameters; percent-encode any `/`, `?` or `#` in its \
         password"
    );
    Ok(())
}

fn decode(encoded: &str) -> anyhow::Result<String> {
    let decoded = percent_decode_str(encoded)
        .decode_utf8()
        .context("the credentials in --nats are not UTF-8")?;
    Ok(decoded.into_owned())
}

/// The client keeps trying, so an error that repeats is logged once.
fn log(event: &Event, last_error: &mut Option<String>) {
    let Event::ClientError(error) = event else {
        *last_error = None;
        tracing::info!("NATS: {event}");
        return;
    };
    let error = error.to_string();
    if last_error.as_ref() != Some(&error) {
        tracing::warn!("cannot use NATS, and going on without it: {error}");
        *last_error = Some(error);
    }
}
