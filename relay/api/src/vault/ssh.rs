//! A key in the relay's SSH agent as a way to open the vault. Ed25519 and RSA sign the same
//! bytes the same way each time, so a signature can serve as a secret.

use std::{os::unix::net::UnixStream, time::Duration};

use drover_proto::{ErrorCode, v1::Problem};
use ssh_agent_client_rs::{Client, Identity};
use ssh_key::{HashAlg, PublicKey};

/// An agent that wants a confirmation must not hold up the relay's start for long.
const AGENT_TIMEOUT: Duration = Duration::from_secs(20);

fn agent_error(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        ErrorCode::SshAgent,
        format!(
            "the relay's SSH agent: {why}; check SSH_AUTH_SOCK and `ssh-add -l` where the relay \
             runs"
        ),
    )
}

fn usable_keys() -> Result<(Client, Vec<PublicKey>), Problem> {
    let path = std::env::var_os("SSH_AUTH_SOCK").ok_or_else(|| agent_error("there is none"))?;
    let socket = UnixStream::connect(path).map_err(agent_error)?;
    socket
        .set_read_timeout(Some(AGENT_TIMEOUT))
        .map_err(agent_error)?;
    let mut client = Client::with_read_write(Box::new(socket));
    let keys = client
        .list_all_identities()
        .map_err(agent_error)?
        .into_iter()
        .filter_map(|identity| match identity {
            Identity::PublicKey(key) if key.key_data().is_ed25519() || key.key_data().is_rsa() => {
                Some(key.into_owned())
            }
            _ => None,
        });
    let keys = keys.collect();
    Ok((client, keys))
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// The fingerprint of the one key that `wanted` means.
pub(super) fn choose(wanted: &str) -> Result<String, Problem> {
    let (_, mut keys) = usable_keys()?;
    keys.retain(|key| ["", key.comment(), &fingerprint(key)].contains(&wanted));
    match keys.as_slice() {
        [key] => Ok(fingerprint(key)),
        [] => Err(agent_error("it holds no such Ed25519 or RSA key")),
        _ => Err(agent_error(
            "it holds several such keys, so name one by its fingerprint",
        )),
    }
}

pub(super) fn sign(wanted: &str, salt: &[u8]) -> Result<Vec<u8>, Problem> {
    let (mut client, keys) = usable_keys()?;
    let key = keys
        .into_iter()
        .find(|key| fingerprint(key) == wanted)
        .ok_or_else(|| agent_error(format!("it lacks {wanted}")))?;
    Ok(client
        .sign(key, &[b"drover vault v1", salt].concat())
        .map_err(agent_error)?
        .as_bytes()
        .to_vec())
}
