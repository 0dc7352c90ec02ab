//! Which files are secret by their names or their content, and so are never shown.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use drover_platform::filesystem;
use drover_proto::join;
use regex_lite::Regex;

const SECRET_NAMES: &[&str] = &[
    "shadow",
    "shadow-",
    "gshadow",
    "gshadow-",
    "master.passwd",
    ".env",
    ".netrc",
    ".pgpass",
    ".my.cnf",
    ".git-credentials",
    "credentials",
    "wp-config.php",
    "master.key",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    // Drover's own, also where they have been copied out of a home.
    "initial-password",
    "relay.db",
    "relay.db-wal",
    "acme.json",
    "relay.toml",
    "relay.env",
];

const SECRET_ENDINGS: &[&str] = &[
    ".key",
    ".p12",
    ".pfx",
    ".jks",
    ".keystore",
    ".kdbx",
    ".ppk",
    ".keytab",
];

/// The kinds of block in a PEM file that are meant to be published.
const PUBLIC_PEM_BLOCKS: &[&str] = &[
    "CERTIFICATE",
    "TRUSTED CERTIFICATE",
    "CERTIFICATE REQUEST",
    "NEW CERTIFICATE REQUEST",
    "X509 CRL",
    "PKCS7",
    "PUBLIC KEY",
    "RSA PUBLIC KEY",
    "DH PARAMETERS",
    "EC PARAMETERS",
];

/// A hard link to one of these has another name and nothing telling in it.
const SECRET_FILES: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
];

/// Whether a file of this name is secret. `start` is its content, or the first part of that.
pub(crate) fn is_secret_file(path: &Path, start: &[u8]) -> bool {
    let is_pem = path
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("pem"));
    has_secret_name(path) || is_pem && !has_only_public_blocks(start)
}

/// Content without any block does not count, since it may be a key in another form.
fn has_only_public_blocks(pem: &[u8]) -> bool {
    let text = String::from_utf8_lossy(pem);
    let mut labels = text
        .split("-----BEGIN ")
        .skip(1)
        .filter_map(|block| Some(block.split_once("-----")?.0))
        .peekable();
    labels.peek().is_some() && labels.all(|label| PUBLIC_PEM_BLOCKS.contains(&label))
}

/// Whether the name alone marks a file as secret, whatever it holds.
pub(crate) fn has_secret_name(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_public =
        name.ends_with(".pub") || ["known_hosts", "authorized_keys", "config"].contains(&name);
    SECRET_NAMES.contains(&name)
        || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name.starts_with(".env.")
        || name.starts_with("ssh_host_") && name.ends_with("_key")
        || path.contains("/.gnupg/")
        || path.contains("/.ssh/") && !is_public
        // An interrupted copy keeps its files there, under names that tell nothing.
        || path.contains("/.drover-") && path.contains(".part/")
        || filesystem::holds_process_secrets(&path)
}

pub(crate) fn is_secret_inode(file: &fs::Metadata) -> bool {
    let is_same = |other: fs::Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    file.nlink() > 1 && SECRET_FILES.iter().flat_map(fs::metadata).any(is_same)
}

/// One of Drover's own tokens counts as a key.
pub(crate) fn holds_private_key(content: &[u8]) -> bool {
    if memchr::memmem::find(content, b"drover").is_some() && join::holds_token(content) {
        return true;
    }
    const MARKS: &str =
        "-{4,5} ?BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-[0-9]|AGE-SECRET-KEY-1";
    let may = ["PRIVATE KEY", "PuTTY-", "AGE-SECRET"]
        .iter()
        .any(|word| memchr::memmem::find(content, word.as_bytes()).is_some());
    may && Regex::new(MARKS).is_ok_and(|marks| marks.is_match(&String::from_utf8_lossy(content)))
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn secret_names_match_in_any_case() {
        let secret = [
            "/a/.ENV.local",
            "/a/Server.KEY",
            "/a/.ssh/work",
            "/etc/ssh/ssh_host_rsa_key",
            "/a/.gnupg/x/y",
        ];
        assert!(secret.iter().all(|path| has_secret_name(Path::new(path))));
        assert!(
            ["/a/.ssh/work.pub", "/a/.ssh/config", "/a/environment"]
                .iter()
                .all(|path| !has_secret_name(Path::new(path)))
        );
    }
}
