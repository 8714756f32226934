//! Logging out ends a token.

use swell_testbed::{Daemon, Port};

use super::*;

const SECRET: &str = "the secret that both gateways share";

fn second_gateway(case: &Case, port: &Port) -> Daemon {
    let mut command = Command::new(BINARY);
    command.args(["serve", "gateway", "--namespace", case.hub_namespace(), "--secret", SECRET]).env_clear();
    command.env("SWELL_KUBECONFIG", case.world.hub.admin_kubeconfig("second-gateway").unwrap());
    command.env("SWELL_NATS", case.swell().nats().unwrap().url()).env("SWELL_LISTEN", port.address().to_string());
    command.env("SWELL_STATE_DIR", case.swell().state_dir("second")).env("SWELL_METRICS_LISTEN", "127.0.0.1:0");
    let gateway = Daemon::new("second", case.swell().folder(), command).unwrap();
    gateway.start().unwrap();
    let url = format!("http://{}/readyz", port.address());
    gateway.wait_until(|| swell_testbed::get(&url).is_ok_and(|reply| reply.status == 200)).unwrap();
    gateway
}

#[test]
fn a_logout_ends_the_token_and_its_streams_at_every_gateway_for_good() {
    let (case, port) = (Private::up().env("SWELL_SECRET", SECRET).start(), Port::reserve().unwrap());
    let _second = second_gateway(&case, &port);
    let elsewhere = |user: &User| User { url: format!("http://{}", port.address()), ..user.clone() };
    let (stranger, staying) = (User::stranger(&case), User::admin(&case));

    let mut ended = Vec::new();
    // As the web UI, `argocd logout` and a link do it.
    for (method, path, status) in
        [("DELETE", "/api/v1/session", 200), ("POST", "/auth/logout", 303), ("GET", "/auth/logout", 303)]
    {
        let user = User::admin(&case);
        let stream = send(elsewhere(&user).request("GET", "/api/v1/stream/fleet"));
        let (_, stream) = read_until(stream, "\n");

        let request = stranger.request(method, path).header("cookie", format!("argocd.token={}", user.token));
        let answer = send(if method == "DELETE" { request.json(&json!({})) } else { request });
        assert_eq!(answer.status(), status, "{method} {path}");
        assert!(answer.headers()["set-cookie"].to_str().unwrap().contains("Max-Age=0"));
        assert_eq!(user.status("/applications"), 401, "after {method} {path}");
        assert_line(&text(stream), &["401", "logged out"]);
        assert_eq!(elsewhere(&user).status("/applications"), 401);
        ended.push(user);
    }

    stranger.swell(0, &format!("login {} --username admin --password {}", stranger.url, admin_password(&case)));
    let logins = yaml(&std::fs::read_to_string(stranger.home.join(".config/argocd/config")).unwrap());
    let terminal = ended.push_mut(stranger.with_token(logins.str_at("/users/0/auth-token")));
    assert_eq!(terminal.status("/applications"), 200);
    stranger.swell(0, "logout");

    case.swell().wipe(ALL).unwrap();
    case.restart(ALL);
    assert_eq!(ended.iter().map(|user| user.status("/applications")).collect::<Vec<_>>(), [401; 4]);
    assert_eq!([staying.status("/applications"), elsewhere(&staying).status("/applications")], [200; 2]);
    assert_eq!(ended[0].call("DELETE", "/session", Value::Null).0, 200, "a second logout is no error");
}
