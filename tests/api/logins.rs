//! Passwords, tokens and TLS.

use aws_lc_rs::hmac;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::*;

const KEY: &str = "a-signing-key-that-argo-cd-made-long-ago";

fn token(key: &str, algorithm: &str, claims: Value) -> String {
    let signed = [json!({ "alg": algorithm, "typ": "JWT" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), signed.as_bytes());
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

#[test]
fn the_hashes_and_tokens_of_argo_cd_keep_working() {
    let data = json!({
        "server.secretkey": KEY,
        // From `argocd account bcrypt --password from-before`.
        "admin.password": "$2a$10$eQRYGiBSntBHr0VwHh9fMuG/LwFuhbgTeIsnaZb9QqhSbkiqIUuE6",
        "admin.passwordMtime": "2020-01-01T00:00:00Z",
        "accounts.ci.tokens": r#"[{"id":"listed","iat":1600000000}]"#,
        "accounts.off.tokens": r#"[{"id":"listed","iat":1600000000}]"#,
    });
    let accounts = json!({ "accounts.ci": "apiKey", "accounts.off": "apiKey", "accounts.off.enabled": "false" });
    let case = Private::up().settings(accounts).object(secret("argocd-secret", data)).start();
    let stranger = User::stranger(&case);
    assert_eq!(stranger.log_in("admin", "from-before").unwrap().get("/session/userinfo")["username"], "admin");
    assert!(case.get_in_hub("Secret", "argocd-initial-admin-secret").is_null());

    let claims =
        json!({ "iss": "argocd", "sub": "ci:apiKey", "iat": 1_600_000_000, "nbf": 1_600_000_000, "jti": "listed" });
    let status = |key, algorithm, patch| {
        stranger.with_token(&token(key, algorithm, claims.clone().with(patch))).status("/applications")
    };
    assert_eq!(status(KEY, "HS256", json!({})), 200);
    assert_eq!(status(KEY, "HS256", json!({ "sub": "admin:login" })), 200);
    assert_eq!(
        (status("another key, just as long as the first", "HS256", json!({})), status(KEY, "none", json!({}))),
        (401, 401)
    );
    let void = [
        json!({ "jti": "unlisted" }),
        json!({ "exp": 1_600_000_001 }),
        json!({ "sub": "ci:login" }),
        json!({ "sub": "off:apiKey" }),
        json!({ "sub": "proj:default:none" }),
        json!({ "sub": "admin:login", "iat": 1_500_000_000 }),
        json!({ "iss": "someone else" }),
    ];
    for patch in void {
        assert_eq!(status(KEY, "HS256", patch.clone()), 401, "{patch}");
    }
}

#[test]
fn guessing_locks_an_account_and_a_new_password_voids_its_tokens() {
    let case = Private::up().settings(json!({ "accounts.ann": "login, apiKey" })).start();
    let (admin, stranger) = (User::admin(&case), User::stranger(&case));
    let set = |password| {
        format!("account update-password -a ann --current-password {} --new-password {password}", admin_password(&case))
    };
    assert_line(&admin.swell(20, &set("short")), &["8 to 72"]);
    admin.swell(0, &set("first-password"));
    let ann = stranger.log_in("ann", "first-password").unwrap();
    let key = ann.with_token(&ann.swell(0, "account generate-token -e 30d"));
    assert_eq!(key.swell(0, "account can-i sync applications default/web"), "no\n");

    let unknown = stranger.log_in("mistyped-password", "guess").err();
    for _ in 0..5 {
        assert_eq!(stranger.log_in("ann", "guess").err(), unknown);
    }
    assert_eq!(stranger.log_in("ann", "first-password").err(), unknown);

    admin.swell(0, &set("second-password"));
    assert_eq!((ann.status("/applications"), key.status("/applications")), (401, 401));
    assert_eq!(stranger.log_in("ann", "second-password").unwrap().status("/applications"), 200);
    let log = case.log(ALL);
    assert_line(&log, &["audit", r#""user":"ann""#, "SessionService/Create", "Unauthenticated"]);
    assert!(!log.contains("-password") && !log.contains(&admin_password(&case)));
}

/// Its address, and a file with the authority of its certificate.
pub fn with_tls() -> (Case, String, String) {
    let hub = World::shared_cluster();
    let identity = hub.authority().server().unwrap();
    let pair = secret("argocd-server-tls", json!({ "tls.crt": identity.certificate, "tls.key": identity.key }));
    let case = Private::up()
        .settings(json!({ "accounts.ci": "apiKey" }))
        .object(pair)
        .env("SWELL_TLS_LISTEN", "127.0.0.1:0")
        .start();
    let address =
        case.log(ALL).split(r#""tls_listen":""#).nth(1).and_then(|rest| rest.split('"').next()).unwrap().to_owned();
    let file = case.swell().folder().join("authority.pem");
    std::fs::write(&file, hub.authority().pem()).unwrap();
    (case, address, file.display().to_string())
}

#[test]
fn the_gateway_serves_tls_with_the_certificate_it_is_given() {
    let (case, address, authority) = with_tls();
    let user = User::stranger(&case);
    let login = format!("login {address} --username admin --password {}", admin_password(&case));
    assert_line(&user.swell(20, &login), &["certificate"]);
    user.swell(0, &format!("{login} --server-crt {authority}"));
    assert_line(&user.swell(0, "account get-user-info"), &["Username: admin"]);
    // The token is for that server, and is not sent to another.
    assert_line(&user.swell(20, &format!("--server {} app list", user.url)), &["no session"]);
}
