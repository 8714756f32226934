//! Certificate authorities that are derived from a key, so that whoever shares the key needs no files.

use std::sync::Arc;

use anyhow::Result;
use async_nats::{
    ConnectOptions,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivatePkcs8KeyDer},
    },
};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use crate::Key;

/// The authority signs nothing else, so one name serves whatever address NATS is reached at. It is never looked up.
pub(crate) const NATS_NAME: &str = "nats.swell.internal";

/// What comes before an Ed25519 seed in PKCS #8 (RFC 8410).
const ED25519_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// A server presents this certificate and key. Both are in PEM.
pub struct ServerIdentity {
    pub certificate: String,
    pub key: String,
}

/// An authority issues the same certificates to everyone who has its key.
pub struct Authority(Key);

impl Authority {
    pub fn new(key: Key) -> Self {
        Self(key)
    }

    /// In DER.
    pub fn certificate(&self) -> Result<Vec<u8>> {
        Ok(self.issuer()?.der().to_vec())
    }

    pub fn pem(&self) -> Result<String> {
        Ok(self.issuer()?.pem())
    }

    /// Also good as a client's, since the servers of a NATS cluster dial one another.
    pub fn server(&self, hosts: &[String]) -> Result<ServerIdentity> {
        let mut params = named("Swell server", CertificateParams::new(hosts)?);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let (key, issuer) = (self.key_pair("server")?, self.issuer()?);
        Ok(ServerIdentity { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }

    fn issuer(&self) -> Result<CertifiedIssuer<'static, KeyPair>> {
        let mut params = named("Swell hub", CertificateParams::default());
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(CertifiedIssuer::self_signed(params, self.key_pair("authority")?)?)
    }

    fn key_pair(&self, role: &str) -> Result<KeyPair> {
        let der = PrivatePkcs8KeyDer::from([&ED25519_PREFIX[..], &self.0.derive(role).bytes()].concat());
        Ok(KeyPair::from_pkcs8_der_and_sign_algo(&der, &rcgen::PKCS_ED25519)?)
    }
}

fn named(name: &str, mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// Requires TLS, and a server that this authority vouches for.
pub(crate) fn trust(options: ConnectOptions, authority: Vec<u8>) -> Result<ConnectOptions> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from(authority))?;
    let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(options.require_tls(true).tls_client_config(config).tls_server_name(NATS_NAME))
}
