//! Makes random secrets, and the digests by which they are stored.

use data_encoding::BASE64URL_NOPAD;
use drover_proto::ids;

/// Returns SHA-256 in unpadded base64url, which is how secrets are stored, and is also PKCE's S256.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    BASE64URL_NOPAD.encode(&ids::sha256(bytes.as_ref()))
}

/// Returns 256 random bits as text.
pub(crate) fn random_secret() -> String {
    BASE64URL_NOPAD.encode(&ids::random::<32>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_s256_as_in_rfc_7636_appendix_b() {
        let challenge = digest("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk");
        assert_eq!(challenge, "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM");
    }
}
