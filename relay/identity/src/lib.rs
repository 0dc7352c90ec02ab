//! The relay's authority: who people are, and the tokens that say so.
//!
//! A password, or a provider's confirmation, buys an authorisation code. The code and its PKCE
//! verifier buy a *sign-in*, and a sign-in is carried on by rotating refresh tokens. Access tokens
//! and node tickets name their sign-in and are checked against it, so ending one takes effect at
//! once.
//!
//! Of Drover's crates, this one may use only the protocol, its transport and the database. It says
//! who somebody is, and the relay decides what they may do.
//!
//! Start reading at [`Authority`], which is the whole interface and only hands each call on. Each
//! module below uses only those in its own row and in the rows under it.
//!
//! | Modules | Their job |
//! |---|---|
//! | `oauth` | The HTTP endpoints and the sign-in pages |
//! | `refresh`, `bookmarks`, `pairing`, `admin`, `links` | Uses of a sign-in, and acts on people |
//! | `passwords`, `totp`, `device_codes`, `federation` | The ways to show who one is |
//! | `codes`, `tokens`, `sign_ins`, `people` | What is issued and stored |
//! | [`providers`] | The clients for OpenID Connect and UOA |
//! | `context`, `signing`, `sealing`, `hashing`, `rate_limit`, `pending` | What all of them share |

mod admin;
mod authority;
mod bookmarks;
mod clock;
mod codes;
mod context;
mod device_codes;
mod end_reason;
mod errors;
mod events;
mod federation;
mod hashing;
pub mod limits;
mod links;
mod migrate;
mod oauth;
mod pairing;
mod passwords;
mod pending;
mod people;
pub mod providers;
mod rate_limit;
mod refresh;
mod refresh_token;
mod sealing;
mod secrets;
mod sign_ins;
mod signing;
mod tokens;
mod totp;
mod types;

pub use admin::Recovery;
pub use authority::Authority;
pub use events::Event;
pub use federation::RecheckPolicy;
pub use oauth::origin_of;
pub use sealing::SealingKeys;
pub use types::{Caller, Grant, OWNER, Person, Scope, Ticket};
