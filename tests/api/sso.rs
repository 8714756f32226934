//! Logins at a real identity provider: npm's `oidc-provider`, from the web UI's packages.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
};

use swell_testbed::{Daemon, Port};

use super::*;

#[derive(Default)]
struct Browser {
    cookies: BTreeMap<String, String>,
}

impl Browser {
    /// Follows redirects, and returns the last address and its page.
    fn open(&mut self, url: &str) -> (String, String) {
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let response = send(http().get(url).header("cookie", cookies.join("; ")));
        for line in response.headers().get_all("set-cookie") {
            let (name, value) = line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        match response.headers().get("location") {
            Some(next) => self.open(response.url().join(next.to_str().unwrap()).unwrap().as_str()),
            None => (url.into(), text(response)),
        }
    }
}

#[test]
fn browser_and_terminal_log_in_with_pkce_and_get_the_rights_of_their_groups() {
    let package = swell_tools::ui::npm().unwrap().get_current_dir().unwrap().join("node_modules/oidc-provider");
    let client_secret =
        secret("sso", json!({ "secret": "web secret+" })).labelled("app.kubernetes.io/part-of", "argocd");
    let case = Private::up().object(client_secret).object(policy("g, platform, role:readonly")).start();
    let (user, port, terminal) = (User::stranger(&case), Port::reserve().unwrap(), Port::reserve().unwrap());
    let issuer = format!("http://{}", port.address());
    let mut node = Command::new("node");
    node.env("PATH", swell_tools::search_path());
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/api/provider.mjs"));
    node.args([
        package.display().to_string(),
        port.number().to_string(),
        user.url.clone(),
        terminal.number().to_string(),
    ]);
    let provider = Daemon::new("provider", case.swell().folder(), node).unwrap();
    provider.start().unwrap();
    provider.wait_until(|| swell_testbed::get(&format!("{issuer}/jwks")).is_ok()).unwrap();
    let configure = |issuer: &str, more: &str| {
        let config =
            format!("issuer: {issuer}\nclientID: web\nclientSecret: $sso:secret\ncliClientID: terminal\n{more}");
        case.set_settings(json!({ "url": user.url, "oidc.config": config }));
        case.until("the setting", || user.get("/settings")["oidcConfig"]["issuer"] == issuer);
    };
    let login = format!("{}/auth/login", user.url);

    configure(&format!("{issuer}/"), "");
    assert_line(&Browser::default().open(&login).1, &[&format!(r#"\"{issuer}\""#), &format!(r#"\"{issuer}/\""#)]);

    configure(&issuer, "");
    let mut browser = Browser::default();
    assert_line(&browser.open(&format!("{login}?return_url=//127.0.0.1:1/")).1, &["return_url must be"]);
    assert_line(&browser.open(&format!("{}/auth/callback?code=a&state=b", user.url)).1, &["did not start"]);
    let (_, page) = browser.open(&format!("{login}?return_url=/api/v1/session/userinfo"));
    assert_line(&page, &["ann@example.com", "platform"]);
    let ann = user.with_token(&browser.cookies["argocd.token"]);
    assert_eq!(ann.status("/projects/default"), 200);
    assert_eq!(ann.get("/account/can-i/applications/sync/default/web")["value"], "no");
    let (signed, signature) = ann.token.rsplit_once('.').unwrap();
    assert_eq!(user.with_token(&format!("{signed}.{}", signature.to_lowercase())).status("/projects"), 401);

    let line = format!("login {} --sso --sso-port {} --sso-launch-browser=false", user.url, terminal.number());
    let mut swell = user.command(BINARY, &line).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(swell.stdout.take().unwrap()).lines();
    Browser::default().open(lines.next().unwrap().unwrap().trim_start_matches("Log in at "));
    assert!(swell.wait().unwrap().success());
    let logins = || std::fs::read_to_string(user.home.join(".config/argocd/config")).unwrap();
    let before = logins();
    assert_eq!(user.swell(0, "proj list -o name"), "default\n");
    assert_ne!(logins(), before, "the token was not renewed");

    configure(&issuer, "allowedAudiences: [terminal]");
    case.until("the audience to count", || ann.status("/projects") == 401);
}
