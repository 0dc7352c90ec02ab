//! The authority's lifetimes and bounds. `docs/reference/sign-in.md` explains each to users.

use std::time::Duration;

pub const CODE_LIFETIME: Duration = Duration::from_secs(120);
/// The code in a one-click link lasts this long.
pub const LINK_LIFETIME: Duration = Duration::from_secs(900);
/// It can be long, since every use checks that the sign-in still lives.
pub const ACCESS_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
/// For this long a used refresh token still gets its successor, for a client that lost the reply.
pub const REPEAT_WINDOW: Duration = Duration::from_secs(120);
/// A sign-in that is not refreshed for this long ends.
pub const IDLE_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

pub const MIN_PASSWORD_CHARS: usize = 8;
pub const MAX_PASSWORD_CHARS: usize = 256;

/// One address may send so many wrong passwords without waiting.
pub const FREE_GUESSES: u32 = 10;
/// After those, it waits this long for each further one.
pub const GUESS_INTERVAL: Duration = Duration::from_secs(30);
/// The guesses of so many addresses are counted apart. Any more share one allowance.
pub const MAX_LIMITED_SOURCES: usize = 10_000;

/// So many wrong one-time codes may be given for one person, from anywhere. Only somebody who has
/// the password can use them up.
pub const FREE_TOTP_GUESSES: u32 = 5;
pub const TOTP_GUESS_INTERVAL: Duration = Duration::from_secs(300);

/// One address may take so many steps of a sign-in by device code or provider without waiting. Each
/// takes memory, or a request to the provider.
pub const FREE_STARTS: u32 = 60;
pub const START_INTERVAL: Duration = Duration::from_secs(5);
/// A person has this long to enter a device code, to come back from a provider, and to confirm.
pub const WAITING_LIFETIME: Duration = Duration::from_secs(600);
pub const MAX_WAITING: usize = 10_000;
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// One request to a provider may take this long.
pub const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);
pub const MAX_PROVIDER_REPLY_BYTES: usize = 1 << 20;
/// A provider's metadata and keys are kept this long, unless a token fails against them.
pub const DISCOVERY_LIFETIME: Duration = Duration::from_secs(300);
/// A client's refresh waits this long for the provider's answer.
pub const RECHECK_TIMEOUT: Duration = Duration::from_secs(8);
/// A sign-in outlives its provider's silence for this long.
pub const MAX_OUTAGE: Duration = Duration::from_secs(7 * 86_400);

pub const MAX_PEOPLE: u32 = 10_000;
pub const MAX_BOOKMARKS_BYTES: usize = 256 << 10;
/// This is UOA's limit on a request's body. It comes before the larger quota for a setting, and is
/// answered with a 500.
pub const MAX_UOA_BODY_BYTES: usize = 64 << 10;
pub const MAX_GROUPS: usize = 1000;
/// This bounds a subject, and a group's name.
pub const MAX_CLAIM_BYTES: usize = 255;

/// Each takes a core and 19 MiB.
pub const MAX_RUNNING_HASHES: usize = 2;
pub const MAX_WAITING_HASHES: usize = 64;

pub const MAX_FORM_BYTES: usize = 16 << 10;
pub const MAX_STATE_BYTES: usize = 512;
/// This bounds the time from a request's headers to its answer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
