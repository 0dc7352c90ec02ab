//! The authority's lifetimes and bounds. `docs/sign-in.md` explains each to users.

use std::time::Duration;

pub const CODE_LIFETIME: Duration = Duration::from_secs(120);
/// It can be long, since every use checks that the sign-in still lives.
pub const ACCESS_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
/// How long a used refresh token still gets its successor, for a client that lost the reply.
pub const REPEAT_WINDOW: Duration = Duration::from_secs(120);
/// A sign-in that is not refreshed for this long ends.
pub const IDLE_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

pub const MIN_PASSWORD_CHARS: usize = 8;
pub const MAX_PASSWORD_CHARS: usize = 256;

/// Wrong passwords that one address may send without waiting.
pub const FREE_GUESSES: u32 = 10;
/// After those, the wait for each further one.
pub const GUESS_INTERVAL: Duration = Duration::from_secs(30);
/// Addresses whose guesses are counted apart. Any more share one allowance.
pub const MAX_GUESSERS: usize = 10_000;

/// Wrong one-time codes for one person, from anywhere. Only somebody who has the password can use them up.
pub const FREE_TOTP_GUESSES: u32 = 5;
pub const TOTP_GUESS_INTERVAL: Duration = Duration::from_secs(300);

pub const MAX_PEOPLE: u32 = 10_000;

/// Each takes a core and 19 MiB.
pub const MAX_RUNNING_HASHES: usize = 2;
pub const MAX_WAITING_HASHES: usize = 64;

pub const MAX_FORM_BYTES: usize = 16 << 10;
pub const MAX_STATE_BYTES: usize = 512;
/// From a request's headers to its answer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
