//! How the relay is known: its own keys, the certificates that it shows, and what it tells nodes to
//! trust.
//!
//! The crate may use `drover-store`, where the keys live, and the transport. Every relay of a
//! cluster has it, whether or not it leads.
//!
//! Start reading at [`RelayTls`]. A public certificate comes from [`acme`] or from
//! [`CertificateFiles`].

pub mod acme;
mod certificate_files;
mod keys;
mod relay_tls;

pub use certificate_files::{CertificateFiles, root_in};
pub use keys::Keys;
pub use relay_tls::{Published, RelayTls};
