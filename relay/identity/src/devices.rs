//! Signing in a machine that has no browser (RFC 8628).
//!
//! An approval issues an ordinary authorisation code, with the device code as its PKCE verifier.
//! So whatever voids a code, such as disabling its person, voids the approval too.

use std::net::IpAddr;

use drover_proto::{ErrorCode, ids, time::millis, v1::Problem};

use crate::{
    Authority, Grant, Scope,
    codes::{Proof, Terms},
    keys::{digest, random_secret},
    limits::POLL_INTERVAL,
};

/// No vowels, so it spells no words, and nothing that passes for a digit (RFC 8628, 6.1).
const ALPHABET: &[u8; 20] = b"BCDFGHJKLMNPQRSTVWXZ";
const USER_CODE_CHARS: usize = 8;
const NO_REDIRECT: &str = "device";

pub(crate) struct DeviceRequest {
    asking: Asking,
    /// The digest of its device code.
    challenge: String,
    polled_at: Option<i64>,
    /// An authorisation code, or why there will be none.
    answer: Option<Result<String, String>>,
}

/// What a person is shown before they approve.
#[derive(Clone)]
pub(crate) struct Asking {
    pub(crate) user_code: String,
    pub(crate) scope: Scope,
    pub(crate) from: Option<IpAddr>,
}

impl Authority {
    /// Returns the user code and the device code.
    pub(crate) fn start_device(
        &self,
        scope: Scope,
        from: Option<IpAddr>,
    ) -> Result<(String, String), Problem> {
        self.allowances.starts.take(from, self.now())?;
        let letter =
            |_| char::from(ALPHABET[u32::from_ne_bytes(ids::random()) as usize % ALPHABET.len()]);
        let user_code = tidy(&(0..USER_CODE_CHARS).map(letter).collect::<String>());
        let device_code = format!("{user_code}.{}", random_secret());
        let asking = Asking {
            user_code: user_code.clone(),
            scope,
            from,
        };
        let request = DeviceRequest {
            asking,
            challenge: digest(&device_code),
            polled_at: None,
            answer: None,
        };
        self.devices
            .insert(user_code.clone(), request, self.now())?;
        Ok((user_code, device_code))
    }

    /// For a code that a person has typed. A wrong one counts as a guess.
    pub(crate) fn find_device(&self, typed: &str, from: Option<IpAddr>) -> Result<Asking, Problem> {
        let guess = self.allowances.user_codes.take(from, self.now())?;
        let asking = self.asking(&tidy(typed))?;
        self.allowances.user_codes.give_back(guess);
        Ok(asking)
    }

    pub(crate) fn asking(&self, user_code: &str) -> Result<Asking, Problem> {
        self.while_open(user_code, |request| request.asking.clone())
    }

    pub(crate) async fn approve_device(
        &self,
        user_code: &str,
        proof: Proof,
        from: Option<IpAddr>,
    ) -> Result<(), Problem> {
        let (scope, challenge) =
            self.while_open(user_code, |it| (it.asking.scope, it.challenge.clone()))?;
        let place = from
            .map(|address| format!(" from {address}"))
            .unwrap_or_default();
        let proof = Proof {
            how: format!("a device code, approved{place} by {}", proof.how),
            ..proof
        };
        let code = self
            .issue_code(
                &proof,
                &Terms {
                    scope,
                    challenge,
                    redirect_uri: NO_REDIRECT.to_owned(),
                },
            )
            .await?;
        self.while_open(user_code, |request| request.answer = Some(Ok(code)))
    }

    pub(crate) fn deny_device(&self, user_code: &str, why: &str) -> Result<(), Problem> {
        self.while_open(user_code, |request| {
            request.answer = Some(Err(why.to_owned()))
        })
    }

    pub(crate) async fn poll_device(
        &self,
        device_code: &str,
        from: Option<IpAddr>,
    ) -> Result<Grant, Problem> {
        let (user_code, now) = (
            device_code
                .split_once('.')
                .map_or("", |(user_code, _)| user_code),
            self.now(),
        );
        let polled = self.devices.with(user_code, now, |request| {
            (request.challenge == digest(device_code))
                .then(|| (request.polled_at.replace(now), request.answer.clone()))
        });
        let expired = || {
            Problem::new(
                ErrorCode::ExpiredToken,
                "the code has expired, or the relay has restarted; sign in again",
            )
        };
        // Half the interval leaves room for a poll that was delayed on its way.
        let is_hasty = |before: i64| (now - before).unsigned_abs() < millis(POLL_INTERVAL) / 2;
        match polled.ok_or_else(expired)? {
            (Some(before), None) if is_hasty(before) => {
                Err(Problem::new(ErrorCode::NotAllowed, "ask less often"))
            }
            (_, None) => Err(Problem::new(
                ErrorCode::AuthorizationPending,
                "nobody has entered the code yet",
            )),
            (_, Some(answer)) => {
                self.devices.take(user_code, now).ok_or_else(expired)?;
                self.redeem(
                    &answer.map_err(|why| Problem::new(ErrorCode::AccessDenied, why))?,
                    device_code,
                    NO_REDIRECT,
                    from,
                    None,
                )
                .await
            }
        }
    }

    fn while_open<T>(
        &self,
        user_code: &str,
        act: impl FnOnce(&mut DeviceRequest) -> T,
    ) -> Result<T, Problem> {
        let acted = self.devices.with(user_code, self.now(), |it| {
            it.answer.is_none().then(|| act(it))
        });
        acted.ok_or_else(|| {
            Problem::new(
                ErrorCode::NotSignedIn,
                "that code is wrong, used or expired; compare it with the terminal's",
            )
        })
    }
}

/// A code as it is shown, whatever its case, spaces and dashes.
fn tidy(typed: &str) -> String {
    let letters: String = typed.chars().filter(char::is_ascii_alphanumeric).collect();
    let (first, second) = letters.split_at(letters.len() / 2);
    format!("{first}-{second}").to_ascii_uppercase()
}
