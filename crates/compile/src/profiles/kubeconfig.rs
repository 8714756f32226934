//! Turns a tenant's kubeconfig into the `server` and `config` of a cluster Secret. Only credentials that stand in it
//! are taken over, so nothing can run a program, read a file of ours, or send a request through a proxy.

use serde_json::{Value, json};
use swell_manifest::{Object, yaml};

const REFUSED_OF_CLUSTER: [&str; 2] = ["certificate-authority", "proxy-url"];
const REFUSED_OF_USER: [&str; 7] =
    ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "as", "as-groups"];

/// Says why a kubeconfig cannot be used. It quotes nothing of the file.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("it is not YAML, at line {0}")]
    Syntax(usize),
    #[error("it lacks the {0} that its current-context names")]
    Missing(&'static str),
    #[error("{0} is refused: give a token or the -data fields instead")]
    Refused(&'static str),
    #[error("its server must be a plain https:// URL")]
    Server,
}

/// Returns the `server` and the `config` of a cluster Secret.
pub fn read(bytes: &[u8]) -> Result<(String, String), KubeconfigError> {
    let file = yaml::read_one(bytes).map_err(|error| KubeconfigError::Syntax(error.line))?;
    let entry = |section: &'static str, name: &str| -> Result<&Value, KubeconfigError> {
        let entries = file[format!("{section}s")].as_array().map_or(&[][..], Vec::as_slice);
        let found = entries.iter().find(|entry| entry["name"] == name || (name.is_empty() && entries.len() == 1));
        Ok(&found.ok_or(KubeconfigError::Missing(section))?[section])
    };
    let context = entry("context", file.str_at("/current-context"))?;
    let (cluster, user) = (entry("cluster", context.str_at("/cluster"))?, entry("user", context.str_at("/user"))?);
    let fields =
        REFUSED_OF_CLUSTER.map(|name| (cluster, name)).into_iter().chain(REFUSED_OF_USER.map(|name| (user, name)));
    for (section, name) in fields {
        if !section[name].is_null() && section[name] != "" {
            return Err(KubeconfigError::Refused(name));
        }
    }
    let server = cluster.str_at("/server").trim().trim_end_matches('/');
    if !server.starts_with("https://") || server.contains(['@', '?', '#']) {
        return Err(KubeconfigError::Server);
    }
    let config = json!({
        "bearerToken": user.str_at("/token"),
        "username": user.str_at("/username"),
        "password": user.str_at("/password"),
        "tlsClientConfig": {
            "caData": cluster.str_at("/certificate-authority-data"),
            "serverName": cluster.str_at("/tls-server-name"),
            "insecure": cluster["insecure-skip-tls-verify"] == true,
            "certData": user.str_at("/client-certificate-data"),
            "keyData": user.str_at("/client-key-data"),
        },
    });
    Ok((server.into(), config.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kubeconfig(cluster: Value, user: Value) -> Vec<u8> {
        let mut file = json!({
            "contexts": [{"name": "only", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": "https://a.test/"}}],
            "users": [{"name": "u", "user": user}],
        });
        crate::json::merge(&mut file["clusters"][0]["cluster"], cluster);
        file.to_string().into()
    }

    #[test]
    fn only_credentials_that_stand_in_the_file_are_taken() {
        let (server, config) = read(&kubeconfig(json!({}), json!({"token": "t0ken"}))).unwrap();
        assert_eq!(server, "https://a.test");
        assert!(config.contains(r#""bearerToken":"t0ken""#));
        for field in REFUSED_OF_USER {
            assert!(read(&kubeconfig(json!({}), json!({field: "/x"}))).unwrap_err().to_string().starts_with(field));
        }
        for field in REFUSED_OF_CLUSTER {
            assert!(read(&kubeconfig(json!({field: "/x"}), json!({}))).unwrap_err().to_string().starts_with(field));
        }
        assert!(read(&kubeconfig(json!({"server": "http://a.test"}), json!({}))).is_err());
        assert!(!read(b"token: [s3cret").unwrap_err().to_string().contains("s3cret"));
    }
}
