//! A browser's trip to the provider and back.
//!
//! What the trip is for travels in a signed cookie, so only the browser that set out can finish it.
//! A provider may send a browser back without showing it anything, so any link could cause a trip:
//! that is why the person confirms afterwards.

use std::net::IpAddr;

use axum::{
    Form,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, header},
    response::{IntoResponse, Redirect, Response},
};
use drover_proto::{ErrorCode, ids, v1::Problem};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    Refusal, Visitor,
    device::REFUSED,
    page::{self, Purpose},
    request::{Callback, Fields},
};
use crate::{
    Authority,
    codes::{Proof, Terms},
    limits::WAITING_LIFETIME,
    providers::{Fault, Trip},
    sign_ins::Ending,
    vouching::Federation,
};

pub(super) const START_PATH: &str = "/oauth/provider/start";
pub(super) const CALLBACK_PATH: &str = "/oauth/provider/callback";
pub(super) const CONFIRM_PATH: &str = "/oauth/provider/confirm";
/// With the trip's state after it, so that several may be under way.
const COOKIE: &str = "__Host-drover-";

/// Who is waiting for the sign-in.
#[derive(Serialize, Deserialize)]
enum Destination {
    Here(Terms, Callback),
    Elsewhere { user_code: String },
}

/// The cookie.
#[derive(Serialize, Deserialize)]
struct Luggage {
    aud: String,
    exp: u64,
    state: String,
    client_id: String,
    destination: Destination,
}

/// A sign-in that awaits the person's yes.
pub(crate) struct Confirmation(Proof, Destination);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Return {
    state: String,
    code: String,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Verdict {
    key: String,
    deny: Option<String>,
}

/// At the relay's public address, since the cookie must come back to the host that set it.
pub(super) fn start_address(federation: &Federation, carried: &[(&str, &str)]) -> Url {
    let mut address = federation.address(START_PATH);
    address.query_pairs_mut().extend_pairs(carried);
    address
}

pub(super) async fn start(
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    let answer = async {
        let (federation, Form(fields)) = (authority.admit_step(from)?, form?);
        let destination = match fields.user_code.as_str() {
            "" => fields
                .callback(&authority)
                .and_then(|callback| Ok(Destination::Here(fields.terms()?, callback)))?,
            typed => Destination::Elsewhere {
                user_code: authority.find_device(typed, from)?.user_code,
            },
        };
        let trip = authority.trip(federation, ids::secret());
        let (address, client_id) = match federation.provider.address(&trip).await {
            Ok(found) => found,
            Err(fault) => return Ok(authority.turn_away(&destination, logged(fault).into())),
        };
        let exp = authority.now() as u64 / 1000 + WAITING_LIFETIME.as_secs();
        let luggage = Luggage {
            aud: authority.keys().relay_id.clone(),
            exp,
            state: trip.state,
            client_id,
            destination,
        };
        let cookie = cookie(
            &luggage.state,
            &authority.keys().sign(&luggage)?,
            WAITING_LIFETIME.as_secs(),
        );
        Ok((cookie, Redirect::to(address.as_str())).into_response())
    };
    answer
        .await
        .unwrap_or_else(|refusal| page::dead_end(&refusal))
}

pub(super) async fn callback(
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    headers: HeaderMap,
    form: Result<Form<Return>, FormRejection>,
) -> Response {
    let answer = async {
        let (federation, Form(back)) = (authority.admit_step(from)?, form?);
        let luggage = authority.luggage(&headers, &back.state).ok_or_else(|| {
            Refusal::new(
                "invalid_request",
                "this sign-in took too long, or was started in another browser",
            )
        })?;
        let spent = cookie(&luggage.state, "", 0);
        let page = match authority
            .hear_provider(federation, &luggage, back, from)
            .await
        {
            Ok((name, proof)) => {
                authority.ask_to_confirm(&name, Confirmation(proof, luggage.destination))?
            }
            Err(problem) => authority.turn_away(&luggage.destination, problem.into()),
        };
        Ok((spent, page).into_response())
    };
    answer
        .await
        .unwrap_or_else(|refusal| page::dead_end(&refusal))
}

pub(super) async fn confirm(
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    form: Result<Form<Verdict>, FormRejection>,
) -> Response {
    let answer = async {
        let Form(Verdict { key, deny }) = form?;
        let waiting = authority.confirmations.take(&key, authority.now());
        let Confirmation(proof, destination) = waiting.ok_or_else(|| {
            Refusal::new(
                "invalid_request",
                "this sign-in has been answered, or took too long",
            )
        })?;
        Ok(match destination {
            _ if deny.is_some() => {
                authority.turn_away(&destination, Refusal::new("access_denied", REFUSED))
            }
            Destination::Here(terms, callback) => callback
                .with(&[("code", &authority.issue_code(&proof, &terms).await?)])
                .into_response(),
            Destination::Elsewhere { user_code } => {
                authority.approve_device(&user_code, proof, from).await?;
                page::done("Approved")
            }
        })
    };
    answer
        .await
        .unwrap_or_else(|refusal| page::dead_end(&refusal))
}

impl Authority {
    /// The address that the provider must know as the relay's redirect address.
    pub fn redirect_uri(&self) -> Option<Url> {
        self.federation
            .as_ref()
            .map(|federation| federation.address(CALLBACK_PATH))
    }

    fn admit_step(&self, from: Option<IpAddr>) -> Result<&Federation, Refusal> {
        self.allowances.starts.take(from, self.now())?;
        self.federation
            .as_deref()
            .ok_or_else(|| Refusal::new("invalid_request", "this relay has no provider"))
    }

    fn trip(&self, federation: &Federation, state: String) -> Trip {
        let [nonce, verifier] =
            ["nonce", "verifier"].map(|purpose| self.keys().derive(purpose, &state));
        Trip {
            redirect_uri: federation.address(CALLBACK_PATH),
            state,
            nonce,
            verifier,
        }
    }

    fn luggage(&self, headers: &HeaderMap, state: &str) -> Option<Luggage> {
        let name = format!("{COOKIE}{state}=");
        let lines = headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok());
        let value = lines
            .flat_map(|line| line.split(';'))
            .find_map(|pair| pair.trim().strip_prefix(&name))?;
        self.keys()
            .verify::<Luggage>(value)
            .filter(|it| it.state == state && it.exp > self.now() as u64 / 1000)
    }

    /// Returns the person's name too.
    async fn hear_provider(
        &self,
        federation: &Federation,
        luggage: &Luggage,
        back: Return,
        from: Option<IpAddr>,
    ) -> Result<(String, Proof), Problem> {
        let (provider, trip) = (
            &federation.provider,
            self.trip(federation, luggage.state.clone()),
        );
        let heard = async {
            back.check(provider.issuer())?;
            let voucher = provider
                .exchange(&trip, &luggage.client_id, &back.code)
                .await?;
            Ok((
                provider.identify(&voucher, Some(&trip.nonce)).await?,
                voucher,
            ))
        };
        let (identity, voucher) = heard.await.map_err(|fault| {
            self.refused("", "the provider did not vouch for them", from);
            logged(fault)
        })?;
        let person = self.admit(provider, identity, from).await?;
        if !person.active {
            self.refused(&person.name, "disabled", from);
            return Err(Ending::Disabled.problem());
        }
        let (how, voucher) = (
            provider.issuer().to_owned(),
            Some(voucher.seal(&self.sealing)),
        );
        Ok((
            person.name,
            Proof {
                person_id: person.id,
                password_hash: String::new(),
                how,
                voucher,
            },
        ))
    }

    fn ask_to_confirm(&self, name: &str, confirmation: Confirmation) -> Result<Response, Problem> {
        let key = ids::secret();
        let page = match &confirmation.1 {
            Destination::Here(terms, _) => page::confirmation(Purpose::Here(terms), name, &key),
            Destination::Elsewhere { user_code } => {
                page::confirmation(Purpose::Elsewhere(&self.asking(user_code)?), name, &key)
            }
        };
        self.confirmations
            .insert(key, confirmation, self.now())
            .map(|()| page)
    }

    /// Also tells the terminal, which would otherwise go on waiting.
    fn turn_away(&self, destination: &Destination, refusal: Refusal) -> Response {
        match destination {
            Destination::Here(_, callback) => callback.refuse(&refusal).into_response(),
            Destination::Elsewhere { user_code } => {
                drop(self.deny_device(user_code, &refusal.description));
                if refusal.description == REFUSED {
                    page::done("Refused")
                } else {
                    page::dead_end(&refusal)
                }
            }
        }
    }
}

impl Federation {
    fn address(&self, path: &str) -> Url {
        let mut address = self.public_url.clone();
        address.set_path(path);
        address
    }
}

impl Return {
    fn check(&self, issuer: &str) -> Result<(), Fault> {
        match (&self.iss, &self.error) {
            // RFC 9207.
            (Some(other), _) if other != issuer => {
                Err(Fault::Refused(format!("that answered is {other}")))
            }
            (_, Some(error)) => Err(Fault::Refused(format!(
                "said no ({})",
                self.error_description.as_ref().unwrap_or(error)
            ))),
            _ => Ok(()),
        }
    }
}

fn cookie(state: &str, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    [(
        header::SET_COOKIE,
        format!(
            "{COOKIE}{state}={value}; Max-Age={seconds}; Path=/; Secure; HttpOnly; SameSite=Lax"
        ),
    )]
}

/// What the provider got wrong is for the admin to see too.
fn logged(fault: Fault) -> Problem {
    let problem = Problem::from(fault);
    if problem.code() == ErrorCode::Unreachable {
        tracing::warn!("a sign-in failed: {problem}");
    }
    problem
}
