//! The authority's lifetimes and bounds. `docs/sign-in.md` explains each to users.

use std::time::Duration;

pub const CODE_LIFETIME: Duration = Duration::from_secs(120);
/// Of the code in a one-click link.
pub const LINK_LIFETIME: Duration = Duration::from_secs(900);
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

/// Wrong one-time codes for one person, from anywhere. Only somebody who has the password can use
/// them up.
pub const FREE_TOTP_GUESSES: u32 = 5;
pub const TOTP_GUESS_INTERVAL: Duration = Duration::from_secs(300);

/// Steps of a sign-in by device code or provider that one address may take without waiting.
pub const FREE_STARTS: u32 = 60;
pub const START_INTERVAL: Duration = Duration::from_secs(5);
/// For a person to enter a device code, to come back from a provider, and to confirm.
pub const WAITING_LIFETIME: Duration = Duration::from_secs(600);
pub const MAX_WAITING: usize = 10_000;
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// For one request to a provider.
pub const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);
pub const MAX_PROVIDER_REPLY_BYTES: usize = 1 << 20;
/// How long a provider's metadata and keys are kept, unless a token fails against them.
pub const DISCOVERY_LIFETIME: Duration = Duration::from_secs(300);
/// How long a client's refresh waits for the provider's word.
pub const RECHECK_PATIENCE: Duration = Duration::from_secs(8);
/// A sign-in outlives its provider's silence for this long.
pub const MAX_OUTAGE: Duration = Duration::from_secs(7 * 86_400);

pub const MAX_PEOPLE: u32 = 10_000;
pub const MAX_BOOKMARKS_BYTES: usize = 256 << 10;
/// UOA's limit on a request's body. It comes before the larger quota for a setting, and is answered
/// with a 500.
pub const MAX_UOA_BODY_BYTES: usize = 64 << 10;
pub const MAX_GROUPS: usize = 1000;
/// For a subject, and for a group's name.
pub const MAX_CLAIM_BYTES: usize = 255;

/// Each takes a core and 19 MiB.
pub const MAX_RUNNING_HASHES: usize = 2;
pub const MAX_WAITING_HASHES: usize = 64;

pub const MAX_FORM_BYTES: usize = 16 << 10;
pub const MAX_STATE_BYTES: usize = 512;
/// From a request's headers to its answer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
