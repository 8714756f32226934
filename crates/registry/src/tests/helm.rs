//! Helm repositories, and what every download has in common.

use std::time::Duration;

use axum::{
    Router,
    body::Body,
    http::{HeaderMap, Uri},
    response::Redirect,
    routing::get,
};
use swell_testbed::{Chart, FileServer, HttpServer, Scratch, ServerOptions, Tls};

use super::assert_fails;
use crate::{Access, ChartVersion, Client, ErrorKind::*, Limits, UnpackLimits, unpack};

fn server(tls: Tls, has_login: bool) -> FileServer {
    FileServer::start(ServerOptions { tls, login: has_login.then(|| ("user".into(), "sesame".into())) }).unwrap()
}

fn login() -> Access {
    Access { username: "user".into(), password: "sesame".into(), ..Access::default() }
}

fn client(access: Access) -> Client {
    Client::new(&access).unwrap()
}

#[tokio::test]
async fn a_chart_is_chosen_from_the_index_and_downloaded() {
    let server = server(Tls::On, true);
    for version in ["1.2.0", "1.10.0", "2.0.0-rc.1"] {
        server
            .publish(&Chart::package("web", version, &[("values.yaml", &format!("at: {version}"))]).unwrap())
            .unwrap();
    }
    let client = client(Access { ca_pem: server.http.authority().pem(), ..login() });
    let url = server.http.url();
    let index = client.helm_index(&url, None).await.unwrap();

    let chosen = ["1.2.0", "v1.2", "^1", "", "2.0.0-rc.1"].map(|wanted| &*index.choose("web", wanted).unwrap().version);
    assert_eq!(chosen, ["1.2.0", "1.2.0", "1.10.0", "1.10.0", "2.0.0-rc.1"]);
    assert_fails(index.choose("web", "3.x"), NotFound, "its latest is 1.10.0");
    assert_fails(index.choose("web", "main"), Invalid, "not a version or a range");
    assert_fails(index.choose("db", "*"), NotFound, "no chart \"db\"");

    let folder = Scratch::new("chart").unwrap();
    let archive = client.helm_chart(&url, index.choose("web", "*").unwrap(), false).await.unwrap();
    unpack(&archive, folder.path(), UnpackLimits::default()).unwrap();
    assert_eq!(std::fs::read_to_string(folder.join("web/values.yaml")).unwrap(), "at: 1.10.0");

    assert_eq!(client.helm_index(&url, Some(&index)).await.unwrap(), index);
    assert_eq!(server.requests().last().unwrap().status, 304);
    server.publish(&Chart::package("web", "1.11.0", &[]).unwrap()).unwrap();
    assert_eq!(client.helm_index(&url, Some(&index)).await.unwrap().choose("web", "*").unwrap().version, "1.11.0");
}

#[tokio::test]
async fn urls_are_relative_to_the_repository_and_keep_its_query() {
    let server = server(Tls::Off, false);
    let entries = "{web: [null, {version: 1, urls: [../all/web.tgz]}, {version: 2.0.0}], empty: null}";
    server.put("stable/index.yaml", format!("apiVersion: v1\nentries: {entries}")).unwrap();
    server.put("all/web.tgz", "archive").unwrap();
    server.put("page/index.yaml", "<html>sesame</html>").unwrap();
    let (client, url) = (client(Access::default()), format!("{}/stable?signature=sesame", server.http.url()));

    let index = client.helm_index(&url, None).await.unwrap();
    assert_eq!(client.helm_chart(&url, index.choose("web", "*").unwrap(), false).await.unwrap(), b"archive");
    assert_eq!(server.requests()[1].path, "/all/web.tgz?signature=sesame");
    assert_fails(client.helm_index(&url.replace("stable", "page"), None).await, Invalid, "not a Helm repository");
    assert_fails(
        client.helm_index(&url.replace("stable", "none"), None).await,
        NotFound,
        "/none/index.yaml answered 404",
    );
}

#[tokio::test]
async fn credentials_reach_another_host_only_when_told_to() {
    let other = server(Tls::Off, false);
    let url = other.put("web.tgz", "archive").unwrap();
    let chart = ChartVersion { version: "1.0.0".into(), url, digest: String::new() };
    let echo = async |headers: HeaderMap| format!("{:?}", headers.get("authorization"));
    let twice = Router::new().route("/first", get(Redirect::temporary("/echo"))).route("/echo", get(echo));
    let twice = HttpServer::start(twice, Tls::Off).unwrap();
    let away = Router::new().fallback(Redirect::temporary(&format!("{}/first", twice.url())));
    let repository = HttpServer::start(away, Tls::Off).unwrap();

    let client = client(login());
    for pass_credentials in [false, true] {
        client.helm_chart(&repository.url(), &chart, pass_credentials).await.unwrap();
        assert_eq!(other.requests().last().unwrap().had_credentials, pass_credentials);
    }
    assert_ne!(client.get(&format!("{}/first", twice.url())).await.unwrap(), b"None");
    assert_eq!(String::from_utf8(client.get(&repository.url()).await.unwrap()).unwrap(), "None");
}

#[tokio::test]
async fn certificates_are_checked_both_ways() {
    let server = server(Tls::Mutual, false);
    let url = server.put("file", "content").unwrap();
    let (ca_pem, identity) = (server.http.authority().pem(), server.http.authority().client("a", "b").unwrap());
    let known =
        Access { client_certificate_pem: identity.certificate, client_key_pem: identity.key, ..Access::default() };

    assert_fails(client(known.clone()).get(&url).await, Unavailable, "unknown authority");
    assert_fails(
        client(Access { ca_pem: ca_pem.clone(), ..Access::default() }).get(&url).await,
        Unavailable,
        "cannot fetch",
    );
    assert_eq!(client(Access { ca_pem, ..known.clone() }).get(&url).await.unwrap(), b"content");
    assert_eq!(client(Access { insecure: true, ..known.clone() }).get(&url).await.unwrap(), b"content");
    assert_fails(Client::new(&Access { client_key_pem: "sesame".into(), ..known }), Invalid, "tlsClientCertKey");
    assert_fails(Client::new(&Access { ca_pem: "sesame".into(), ..Access::default() }), Invalid, "CA");
}

#[tokio::test]
async fn a_proxy_is_used_unless_the_host_is_exempt() {
    let proxy = HttpServer::start(Router::new().fallback(async |uri: Uri| format!("proxied {uri}")), Tls::Off).unwrap();
    let server = server(Tls::Off, false);
    let url = server.put("file", "direct").unwrap();
    let access = Access { proxy: proxy.url(), ..Access::default() };
    assert_eq!(client(access.clone()).get(&url).await.unwrap(), format!("proxied {url}").as_bytes());
    assert_eq!(client(Access { no_proxy: "127.0.0.1".into(), ..access }).get(&url).await.unwrap(), b"direct");
}

#[tokio::test]
async fn failures_name_their_cause_and_no_credential() {
    let files = server(Tls::Off, true);
    let url = files.put("large", [0; 2000]).unwrap();
    let unannounced = async || Body::from_stream(Body::from(vec![0; 2000]).into_data_stream());
    let routes = Router::new()
        .route("/silent", get(std::future::pending::<()>))
        .route("/unannounced", get(unannounced))
        .route("/circle", get(Redirect::temporary("/circle")))
        .route("/downgrade", get(Redirect::temporary(&url)));
    let odd = HttpServer::start(routes, Tls::On).unwrap();
    let (access, limits) = (Access { insecure: true, ..login() }, Limits { file_bytes: 1000, ..Limits::default() });
    let client = Client::with_limits(&access, limits).unwrap();

    for (url, kind, wording) in [
        (url.clone(), TooLarge, "limit of 1000 bytes"),
        (format!("{}/unannounced", odd.url()), TooLarge, "limit of 1000 bytes"),
        (format!("{}/circle", odd.url()), Invalid, "without end"),
        (format!("{}/downgrade", odd.url()), Invalid, "to plain HTTP"),
        (url.replace("http:", "file:").replace(&files.http.address().to_string(), ""), Invalid, "must start with"),
        (url.replace("://", "://user:sesame/@"), Invalid, "not valid"),
    ] {
        assert_fails(client.get(&url).await, kind, wording);
    }
    let hasty = Client::with_limits(&access, Limits { idle_timeout: Duration::from_millis(50), ..limits }).unwrap();
    assert_fails(hasty.get(&format!("{}/silent", odd.url())).await, Unavailable, "in time");

    let (stranger, wrong) =
        (self::client(Access::default()), url.replace("://", "://user:not-sesame@") + "?token=sesame");
    assert_fails(stranger.get(&wrong).await, Denied, "401 Unauthorized");
    files.http.down();
    assert_fails(self::client(Access::default()).get(&wrong).await, Unavailable, "refused");
}
