//! The relay's certificate: from its own CA, or given.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use drover_proto::private_file;
use drover_transport::OWN_CA_NAME;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

pub(crate) type Certified = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

pub(crate) fn given(chain_path: &Path, key_path: &Path) -> anyhow::Result<Certified> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(read_text(chain_path)?.as_bytes())
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is not valid PEM", chain_path.display()))?;
    ensure!(
        !chain.is_empty(),
        "{} holds no certificate; give a PEM file with the relay's certificate first",
        chain_path.display()
    );
    let key = PrivateKeyDer::from_pem_slice(read_text(key_path)?.as_bytes())
        .with_context(|| format!("{} holds no usable key; give an unencrypted PEM private key", key_path.display()))?;
    Ok((chain, key))
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {} as PEM text", path.display()))?;
    Ok(text.replace('\u{feff}', ""))
}

/// A fresh leaf for `hosts`, from the CA in `dir`, which is made at the first start.
/// Both are valid from long ago to far ahead, so that a node with a wrong clock still links.
pub(crate) fn own(dir: &Path, relay_id: &str, hosts: Vec<String>) -> anyhow::Result<Certified> {
    let mut ca = named(&format!("Drover CA {relay_id}"), Vec::new())?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let (ca_path, key_path) = (dir.join("ca.pem"), dir.join("ca.key"));
    if !ca_path.exists() {
        ensure!(
            !key_path.exists() || dir.join("ca.new").exists(),
            "{} is missing, and every node has pinned it; restore it",
            ca_path.display()
        );
        let key = new_key()?;
        private_file::write(&dir.join("ca.new"), ca.self_signed(&key)?.pem().as_bytes())?;
        private_file::write(&key_path, key.serialize_pem().as_bytes())?;
        fs::rename(dir.join("ca.new"), &ca_path)?;
        fs::File::open(dir)?.sync_all()?;
    }
    let (root, ca_key) = given(&ca_path, &key_path)?;

    let mut leaf = named("Drover relay", [vec![OWN_CA_NAME.to_owned()], hosts].concat())?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    let leaf = leaf.signed_by(&key, &Issuer::new(ca, KeyPair::try_from(&ca_key)?))?;
    Ok(([vec![leaf.into()], root].concat(), PrivateKeyDer::Pkcs8(key.serialize_der().into())))
}

/// rcgen's default, P-384, makes each handshake dearer at both ends.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn named(common_name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}
