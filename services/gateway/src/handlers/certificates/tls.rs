//! Edits the ConfigMap that holds, for each host, the certificates that it may present or be signed by.

use swell_cluster::Data;
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{Added, Entry, EntryError, Selector, is_host, x509};

const END: &str = "-----END CERTIFICATE-----";
const INVALID: &str = "invalid";

/// One entry for each certificate.
fn parse(server: &str, pem: &str) -> Vec<Entry> {
    let entry = |block: &str| {
        let der = CertificateDer::from_pem_slice(block.as_bytes()).ok();
        let summary = der.and_then(|der| x509::summarise(&der));
        let (algorithm, info) =
            summary.map_or((INVALID, "not an X.509 certificate".into()), |it| (it.algorithm, it.subject));
        Entry { server: server.into(), algorithm: algorithm.into(), data: format!("{}\n", block.trim()), info }
    };
    pem.split_inclusive(END).filter(|block| block.contains("-----BEGIN") || !pem.contains(END)).map(entry).collect()
}

pub fn list(data: &Data) -> Vec<Entry> {
    data.iter().flat_map(|(server, pem)| parse(server, pem)).collect()
}

pub fn add(data: &mut Data, sent: &Entry, upsert: bool) -> Added {
    let server = &sent.server;
    if !is_host(server) {
        return Err(EntryError::Host(server.clone()));
    }
    let entries = parse(server, &sent.data);
    // A ConfigMap is no place for a private key that was in the same file.
    let has_others = sent.data.matches("-----BEGIN").count() != entries.len();
    if entries.is_empty() || has_others || entries.iter().any(|entry| entry.algorithm == INVALID) {
        return Err(EntryError::Pem(server.clone()));
    }
    match data.get(server) {
        Some(stored) if parse(server, stored) == entries => Ok(Vec::new()),
        Some(_) if !upsert => Err(EntryError::CertificateExists(server.clone())),
        _ => {
            data.insert(server.clone(), sent.data.clone());
            Ok(entries)
        }
    }
}

pub fn remove(data: &mut Data, is_selected: Selector) -> Vec<Entry> {
    let removed: Vec<_> = list(data).into_iter().filter(is_selected).collect();
    data.retain(|server, _| !removed.iter().any(|entry| entry.server == *server));
    removed
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

    use super::*;

    fn certificate(name: &str) -> String {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name = DistinguishedName::new();
        parameters.distinguished_name.push(DnType::OrganizationName, "Shop, Inc");
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.self_signed(&KeyPair::generate().unwrap()).unwrap().pem()
    }

    fn sent(data: String) -> Entry {
        Entry { server: "a.test".into(), algorithm: String::new(), data, info: String::new() }
    }

    #[test]
    fn each_certificate_of_a_bundle_is_listed_with_its_subject() {
        let (mut data, bundle) = (Data::new(), sent(certificate("root") + &certificate("branch")));
        let added = add(&mut data, &bundle, false).unwrap();
        let shown: Vec<_> = added.iter().map(|entry| (entry.algorithm.as_str(), entry.info.as_str())).collect();
        assert_eq!(shown, [("ecdsa", r"CN=root,O=Shop\, Inc"), ("ecdsa", r"CN=branch,O=Shop\, Inc")]);
        assert_eq!(add(&mut data, &bundle, false), Ok(Vec::new()));
        assert!(matches!(add(&mut data, &sent(certificate("new")), false), Err(EntryError::CertificateExists(_))));
        assert_eq!(remove(&mut data, &|_| true), added);
        assert!(data.is_empty());
    }

    #[test]
    fn anything_but_certificates_is_refused() {
        let key = KeyPair::generate().unwrap().serialize_pem();
        let damaged = format!("-----BEGIN CERTIFICATE-----\nAAAA\n{END}\n");
        for data in [String::new(), "text".into(), damaged, key.clone() + &certificate("a"), certificate("a") + &key] {
            assert_eq!(add(&mut Data::new(), &sent(data), true), Err(EntryError::Pem("a.test".into())));
        }
    }
}
