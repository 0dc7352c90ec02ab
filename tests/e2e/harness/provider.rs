//! A real OpenID Connect provider: npm's `oidc-provider`, over HTTPS.

use std::{fs, net::SocketAddr};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Fleet, Process, node_script, own_address, until};

/// It has characters that HTTP Basic must encode.
const SECRET: &str = "s3cret+with/odd:characters=0123456789";

pub struct Provider {
    pub address: SocketAddr,
    process: Process,
    dir: TempDir,
}

impl Provider {
    /// A provider, and a relay that uses it and has these further flags.
    pub fn with_fleet(flags: &[&str]) -> (Self, Fleet) {
        let relay = own_address();
        let provider = Self::start_at(&[], own_address(), &format!("https://{relay}"));
        let own = provider.relay_flags();
        let args: Vec<&str> = ["relay"]
            .into_iter()
            .chain(own.iter().map(String::as_str))
            .chain(flags.iter().copied())
            .collect();
        (provider, Fleet::start_at(&[], relay, &args))
    }

    /// Listens at `address` after `prefix`, for the relay with that public URL.
    pub fn start_at(prefix: &[String], address: SocketAddr, relay_url: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name
            .push(DnType::CommonName, "a provider's CA");
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new([address.ip().to_string()])
            .unwrap()
            .signed_by(&key, &ca)
            .unwrap();
        let settings = json!({
            "issuer": format!("https://{address}"), "redirect": format!("{relay_url}/oauth/provider/callback"),
            "secret": SECRET, "accounts": {},
        });
        for (name, text) in [
            ("ca.pem", ca.pem()),
            ("cert.pem", leaf.pem()),
            ("key.pem", key.serialize_pem()),
            ("settings.json", settings.to_string()),
        ] {
            fs::write(dir.path().join(name), text).unwrap();
        }
        let mut process = Process::spawn(node_script(prefix, "provider.js").arg(dir.path()));
        until("the provider listens", || {
            process.stdout().contains("listening") || !process.is_running()
        });
        assert!(process.is_running(), "the provider did not start");
        Self {
            address,
            process,
            dir,
        }
    }

    pub fn issuer(&self) -> String {
        format!("https://{}", self.address)
    }

    pub fn relay_flags(&self) -> Vec<String> {
        let (issuer, ca) = (
            self.issuer(),
            self.dir.path().join("ca.pem").display().to_string(),
        );
        [
            "--oidc-issuer",
            &issuer,
            "--oidc-client-id",
            "drover",
            "--oidc-secret",
            SECRET,
            "--provider-ca",
            &ca,
        ]
        .map(str::to_owned)
        .into()
    }

    /// Adds an account or replaces it. Its subject is also its user name.
    pub fn set_account(&self, subject: &str, groups: &[&str]) {
        self.change(|settings| {
            settings["accounts"][subject] = json!({"preferred_username": subject, "groups": groups})
        });
    }

    /// Edits the `Settings` of `tests/oidc/provider.js`.
    pub fn change(&self, edit: impl FnOnce(&mut Value)) {
        let (path, draft) = (
            self.dir.path().join("settings.json"),
            self.dir.path().join("draft"),
        );
        let mut settings: Value = fs::read_to_string(&path).unwrap().parse().unwrap();
        edit(&mut settings);
        fs::write(&draft, settings.to_string()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// How many refreshes it has granted.
    pub fn refreshes(&self) -> usize {
        self.process
            .stdout()
            .lines()
            .filter(|line| *line == "refresh_token")
            .count()
    }
}
