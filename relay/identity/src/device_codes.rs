//! Signing in a machine that has no browser (RFC 8628).
//!
//! An approval issues an ordinary authorisation code, with the device code as its PKCE verifier.
//! So whatever voids a code, such as disabling its person, voids the approval too.

use std::net::IpAddr;

use drover_proto::{ErrorCode, ids, time::millis, v1::Problem};

use crate::{
    codes::{self, Authentication, CodeBinding},
    context::Context,
    limits::{FREE_GUESSES, GUESS_INTERVAL, POLL_INTERVAL},
    pending::Pending,
    rate_limit::RateLimiter,
    secrets::{digest, random_secret},
    types::{Grant, Scope},
};

/// It has no vowels, so it spells no words, and nothing that passes for a digit (RFC 8628, 6.1).
const ALPHABET: &[u8; 20] = b"BCDFGHJKLMNPQRSTVWXZ";
const USER_CODE_CHARS: usize = 8;
const NO_REDIRECT: &str = "device";

/// The requests of machines that wait for a person to enter their code.
pub(crate) struct DeviceCodes {
    by_user_code: Pending<DeviceRequest>,
    wrong_guesses: RateLimiter<IpAddr>,
}

struct DeviceRequest {
    prompt: DevicePrompt,
    /// This is the digest of its device code.
    challenge: String,
    polled_at: Option<i64>,
    decision: Option<Decision>,
}

#[derive(Clone)]
enum Decision {
    Approved { code: String },
    Denied { reason: String },
}

pub(crate) struct NewDeviceCodes {
    /// The person types this one.
    pub(crate) user_code: String,
    /// The machine polls with this one, which is a secret.
    pub(crate) device_code: String,
}

/// What a person is shown before they approve.
#[derive(Clone)]
pub(crate) struct DevicePrompt {
    pub(crate) user_code: String,
    pub(crate) scope: Scope,
    pub(crate) from: Option<IpAddr>,
}

impl Default for DeviceCodes {
    fn default() -> Self {
        Self {
            by_user_code: Pending::default(),
            wrong_guesses: RateLimiter::new(
                "wrong codes came from this address",
                FREE_GUESSES,
                GUESS_INTERVAL,
            ),
        }
    }
}

impl DeviceCodes {
    pub(crate) fn start(
        &self,
        scope: Scope,
        from: Option<IpAddr>,
        now: i64,
    ) -> Result<NewDeviceCodes, Problem> {
        let user_code = random_user_code();
        let device_code = format!("{user_code}.{}", random_secret());
        let request = DeviceRequest {
            prompt: DevicePrompt {
                user_code: user_code.clone(),
                scope,
                from,
            },
            challenge: digest(&device_code),
            polled_at: None,
            decision: None,
        };
        self.by_user_code.insert(user_code.clone(), request, now)?;
        Ok(NewDeviceCodes {
            user_code,
            device_code,
        })
    }

    /// Looks up a code that a person has typed. A wrong one counts as a guess.
    pub(crate) fn find_typed(
        &self,
        typed: &str,
        from: Option<IpAddr>,
        now: i64,
    ) -> Result<DevicePrompt, Problem> {
        let guess = self.wrong_guesses.charge_address(from, now)?;
        let prompt = self.prompt_for(&normalise_user_code(typed), now)?;
        self.wrong_guesses.refund(guess);
        Ok(prompt)
    }

    pub(crate) fn prompt_for(&self, user_code: &str, now: i64) -> Result<DevicePrompt, Problem> {
        self.with_undecided(user_code, now, |request| request.prompt.clone())
    }

    pub(crate) async fn approve(
        &self,
        cx: &Context,
        user_code: &str,
        mut authentication: Authentication,
        from: Option<IpAddr>,
    ) -> Result<(), Problem> {
        let binding = self.with_undecided(user_code, cx.clock.now(), |request| CodeBinding {
            scope: request.prompt.scope,
            challenge: request.challenge.clone(),
            redirect_uri: NO_REDIRECT.to_owned(),
        })?;
        let place = from
            .map(|address| format!(" from {address}"))
            .unwrap_or_default();
        authentication.how = format!("a device code, approved{place} by {}", authentication.how);
        let code = codes::issue(cx, &authentication, &binding).await?;
        self.decide(user_code, Decision::Approved { code }, cx.clock.now())
    }

    pub(crate) fn deny(&self, user_code: &str, reason: &str, now: i64) -> Result<(), Problem> {
        self.decide(
            user_code,
            Decision::Denied {
                reason: reason.to_owned(),
            },
            now,
        )
    }

    pub(crate) async fn poll(
        &self,
        cx: &Context,
        device_code: &str,
        from: Option<IpAddr>,
    ) -> Result<Grant, Problem> {
        let code = self.take_approval(device_code, cx.clock.now())?;
        codes::redeem(cx, &code, device_code, NO_REDIRECT, from, None).await
    }

    /// Returns the authorisation code once the request is approved. A decision is given only once.
    fn take_approval(&self, device_code: &str, now: i64) -> Result<String, Problem> {
        let user_code = device_code
            .split_once('.')
            .map_or("", |(user_code, _)| user_code);
        let polled = self.by_user_code.with(user_code, now, |request| {
            if request.challenge != digest(device_code) {
                return None;
            }
            Some(request.poll(now))
        });
        let decision = polled.ok_or_else(expired)??;
        self.by_user_code.take(user_code, now).ok_or_else(expired)?;
        match decision {
            Decision::Approved { code } => Ok(code),
            Decision::Denied { reason } => Err(Problem::new(ErrorCode::AccessDenied, reason)),
        }
    }

    fn decide(&self, user_code: &str, decision: Decision, now: i64) -> Result<(), Problem> {
        self.with_undecided(user_code, now, |request| request.decision = Some(decision))
    }

    fn with_undecided<T>(
        &self,
        user_code: &str,
        now: i64,
        act: impl FnOnce(&mut DeviceRequest) -> T,
    ) -> Result<T, Problem> {
        let result = self.by_user_code.with(user_code, now, |request| {
            request.decision.is_none().then(|| act(request))
        });
        result.ok_or_else(|| {
            Problem::new(
                ErrorCode::NotSignedIn,
                "that code is wrong, used or expired; compare it with the terminal's",
            )
        })
    }
}

impl DeviceRequest {
    fn poll(&mut self, now: i64) -> Result<Decision, Problem> {
        let previous = self.polled_at.replace(now);
        if let Some(decision) = &self.decision {
            return Ok(decision.clone());
        }
        // Half the interval leaves room for a poll that was delayed on its way.
        if previous.is_some_and(|previous| now.abs_diff(previous) < millis(POLL_INTERVAL) / 2) {
            return Err(Problem::new(ErrorCode::NotAllowed, "ask less often"));
        }
        Err(Problem::new(
            ErrorCode::AuthorizationPending,
            "nobody has entered the code yet",
        ))
    }
}

fn expired() -> Problem {
    Problem::new(
        ErrorCode::ExpiredToken,
        "the code has expired, or the relay has restarted; sign in again",
    )
}

fn random_user_code() -> String {
    let mut letters = String::new();
    for _ in 0..USER_CODE_CHARS {
        let index = u32::from_ne_bytes(ids::random()) as usize % ALPHABET.len();
        letters.push(ALPHABET[index].into());
    }
    normalise_user_code(&letters)
}

/// Returns a code as it is shown, whatever case, spaces and dashes it was typed with.
fn normalise_user_code(typed: &str) -> String {
    let letters: String = typed.chars().filter(char::is_ascii_alphanumeric).collect();
    let (first, second) = letters.split_at(letters.len() / 2);
    format!("{first}-{second}").to_ascii_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::WAITING_LIFETIME;

    const INTERVAL_MS: i64 = millis(POLL_INTERVAL) as i64;

    #[test]
    fn polls_are_paced_until_the_code_expires() {
        let devices = DeviceCodes::default();
        let new = devices.start(Scope::Operator, None, 0).unwrap();
        for (now, expected) in [
            (0, ErrorCode::AuthorizationPending),
            (INTERVAL_MS / 2 - 1, ErrorCode::NotAllowed),
            (INTERVAL_MS - 1, ErrorCode::AuthorizationPending),
            (millis(WAITING_LIFETIME) as i64, ErrorCode::ExpiredToken),
        ] {
            let error = devices.take_approval(&new.device_code, now).unwrap_err();
            assert_eq!(error.code(), expected, "at {now} ms");
        }
    }

    #[test]
    fn a_decision_is_final_and_goes_once_to_the_holder_of_the_device_code() {
        let devices = DeviceCodes::default();
        let new = devices.start(Scope::Operator, None, 0).unwrap();
        devices.deny(&new.user_code, "no", 1).unwrap();
        let approval = Decision::Approved {
            code: "code".into(),
        };
        assert!(devices.decide(&new.user_code, approval, 1).is_err());

        let poll = |device_code: &str| devices.take_approval(device_code, 2).unwrap_err().code();
        assert_eq!(
            poll(&format!("{}.guessed", new.user_code)),
            ErrorCode::ExpiredToken
        );
        assert_eq!(poll(&new.device_code), ErrorCode::AccessDenied);
        assert_eq!(poll(&new.device_code), ErrorCode::ExpiredToken);
    }
}
