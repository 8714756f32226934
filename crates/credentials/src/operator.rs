//! NATS's operator, accounts and users, as signed tokens.

use std::time::SystemTime;

use anyhow::Result;
use async_nats::ConnectOptions;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use nkeys::{KeyPair, KeyPairType};
use serde_json::{Value, json};

use crate::{Authority, Key, ServerIdentity, SpokeCredentials, spoke::login, tls};

const UNLIMITED: i64 = -1;

/// Holds the account of Swell's streams and services.
const SWELL: &str = "swell";
/// Holds the account through which the server is told of changes.
const SYSTEM: &str = "system";

/// An admission lets one spoke connect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    pub cluster: String,
    /// The public key that signed its credentials, and nothing else.
    pub signer: String,
}

/// The operator signs NATS's accounts and users, with keys that are derived from the shared secret.
#[derive(Clone)]
pub struct Operator(Key);

impl Operator {
    pub fn new(secret: Option<&str>) -> Result<Self> {
        Ok(Self(Key::checked(secret)?))
    }

    /// The part of a NATS configuration that says who may connect.
    pub fn server_config(&self) -> Result<Value> {
        let (operator, system) = (self.operator()?, self.account(SYSTEM)?.public_key());
        let claims = json!({ "type": "operator", "system_account": system });
        Ok(json!({
            "operator": sign(&operator, &operator.public_key(), SWELL, claims)?,
            "system_account": system,
            "resolver": "MEMORY",
            "resolver_preload": {
                &system: sign(&operator, &system, SYSTEM, json!({ "type": "account", "limits": limits() }))?,
                self.account_id()?: self.account_token(&[], |_| json!({}))?,
            },
        }))
    }

    pub fn server_identity(&self) -> Result<ServerIdentity> {
        self.authority().server(&[tls::NATS_NAME.into()])
    }

    /// For the links between the servers of a NATS cluster, and the authority by which they know one another.
    pub fn route_identity(&self, hosts: &[String]) -> Result<(ServerIdentity, String)> {
        let authority = Authority::new(self.0.derive("routes"));
        Ok((authority.server(hosts)?, authority.pem()?))
    }

    /// New credentials for a cluster's spoke. They work while their admission is on NATS's list.
    pub fn issue(&self, cluster: &str, hub: &str) -> Result<(SpokeCredentials, Admission)> {
        let signer = KeyPair::new_from_raw(KeyPairType::Account, rand::random())?;
        let user = KeyPair::new_from_raw(KeyPairType::User, rand::random())?;
        // It names no permissions: those come with the admission, so they follow the hub's release.
        let claims = json!({ "type": "user", "issuer_account": self.account_id()? });
        let credentials = SpokeCredentials {
            cluster: cluster.to_owned(),
            hub: hub.to_owned(),
            token: sign(&signer, &user.public_key(), cluster, claims)?,
            seed: user.seed()?,
            authority: BASE64.encode(self.authority().certificate()?),
            key: self.0.of_cluster(cluster).bytes(),
        };
        Ok((credentials, Admission { cluster: cluster.to_owned(), signer: signer.public_key() }))
    }

    pub fn login_as_service(&self) -> Result<ConnectOptions> {
        self.login_to(SWELL)
    }

    pub fn login_to_system_account(&self) -> Result<ConnectOptions> {
        self.login_to(SYSTEM)
    }

    pub fn account_id(&self) -> Result<String> {
        Ok(self.account(SWELL)?.public_key())
    }

    /// Signs the account with its list of spokes. `subjects` gives the permissions of a cluster's spoke.
    ///
    /// An admission whose signer is no key is left out, since NATS would refuse the whole list for it.
    pub fn account_token(&self, admissions: &[Admission], subjects: fn(&str) -> Value) -> Result<String> {
        let is_valid = |admission: &&Admission| {
            let is_key = || KeyPair::from_public_key(&admission.signer);
            admission.signer.len() == 56 && is_key().is_ok_and(|key| key.key_pair_type() == KeyPairType::Account)
        };
        let scope = |Admission { cluster, signer }: &Admission| {
            let mut template = subjects(cluster);
            for limit in ["subs", "data", "payload"] {
                template[limit] = UNLIMITED.into();
            }
            json!({ "kind": "user_scope", "key": signer, "role": cluster, "template": template })
        };
        let mut limits = limits();
        for limit in ["mem_storage", "disk_storage", "streams", "consumer"] {
            limits[limit] = UNLIMITED.into();
        }
        let signers: Vec<_> = admissions.iter().filter(is_valid).map(scope).collect();
        let claims = json!({ "type": "account", "limits": limits, "signing_keys": signers });
        sign(&self.operator()?, &self.account_id()?, SWELL, claims)
    }

    fn login_to(&self, account: &str) -> Result<ConnectOptions> {
        let user = self.key_pair(KeyPairType::User, &format!("{account} user"))?;
        let claims = json!({ "type": "user", "subs": UNLIMITED, "data": UNLIMITED, "payload": UNLIMITED });
        let token = sign(&self.account(account)?, &user.public_key(), "hub", claims)?;
        tls::trust(login(token, user), self.authority().certificate()?)
    }

    fn operator(&self) -> Result<KeyPair> {
        self.key_pair(KeyPairType::Operator, "operator")
    }

    fn account(&self, name: &str) -> Result<KeyPair> {
        self.key_pair(KeyPairType::Account, &format!("{name} account"))
    }

    fn key_pair(&self, kind: KeyPairType, role: &str) -> Result<KeyPair> {
        Ok(KeyPair::new_from_raw(kind, self.0.derive("nats").derive(role).bytes())?)
    }

    fn authority(&self) -> Authority {
        Authority::new(self.0.derive("tls"))
    }
}

/// An account's limits are zero unless they are given.
fn limits() -> Value {
    json!({ "subs": UNLIMITED, "data": UNLIMITED, "payload": UNLIMITED, "conn": UNLIMITED })
}

fn sign(issuer: &KeyPair, subject: &str, name: &str, mut claims: Value) -> Result<String> {
    claims["version"] = 2.into();
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let header = json!({ "typ": "JWT", "alg": "ed25519-nkey" });
    let body = json!({ "iat": now, "iss": issuer.public_key(), "sub": subject, "name": name, "nats": claims });
    let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(body.to_string()));
    Ok(format!("{signed}.{}", BASE64.encode(issuer.sign(signed.as_bytes())?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_admission_whose_signer_is_no_key_is_left_out() {
        let operator = Operator::new(Some("0123456789abcdef")).unwrap();
        let good = operator.issue("c0123456789abcdef", "hub").unwrap().1;
        let bad = |signer: &str| Admission { signer: signer.into(), ..good.clone() };
        let mut admissions = vec![good.clone(); 2];
        admissions.extend([bad(""), bad("revoked"), bad(&("A".repeat(55) + "B"))]);

        let token = operator.account_token(&admissions, |_| json!({})).unwrap();
        let body: Value = serde_json::from_slice(&BASE64.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap();
        assert_eq!(body["nats"]["signing_keys"].as_array().unwrap().len(), 2);
    }

    #[test]
    fn a_spoke_gets_the_key_of_its_own_cluster_only() {
        let operator = Operator::new(Some("0123456789abcdef")).unwrap();
        let credentials = SpokeCredentials::decode(&operator.issue("c1", "hub").unwrap().0.encode()).unwrap();
        let opens = |key: Key| credentials.cluster_key().open(key.seal(b"x".to_vec())).is_some();
        assert!(opens(operator.0.of_cluster("c1")));
        assert!(!opens(operator.0.of_cluster("c2")));
        assert!(!opens(operator.0.clone()));
    }
}
