use axum::{Router, extract::RawQuery, response::IntoResponse, routing::get};
use swell_manifest::Digest;
use swell_testbed::{Chart, HttpServer, Registry, RegistryAuth, Tls};
use tar::EntryType::Regular;

use super::{assert_fails, unpack::archive};
use crate::{Access, ChartVersion, Client, ErrorKind::*, Limits, OciRepository};

const TAR: &str = "application/vnd.oci.image.layer.v1.tar";

fn access(registry: &Registry, password: &str) -> Access {
    Access {
        username: Registry::USER.into(),
        password: password.into(),
        ca_pem: registry.ca_pem(),
        ..Access::default()
    }
}

fn plain_http() -> Access {
    Access { plain_http: true, ..Access::default() }
}

#[tokio::test]
async fn charts_are_pulled_with_a_password_or_a_token() {
    let charts = ["1.2.0", "1.10.0+build.7", "2.0.0-rc.1"].map(|version| Chart::package("web", version, &[]).unwrap());
    for auth in [RegistryAuth::Password, RegistryAuth::Token] {
        let registry = Registry::start(auth).unwrap();
        charts.iter().for_each(|chart| registry.push_chart("charts", chart).unwrap());
        let repository = OciRepository::parse(&format!("{}/charts/web", registry.host())).unwrap();
        let client = Client::new(&access(&registry, Registry::PASSWORD)).unwrap();
        let tokens_before = registry.tokens_issued();

        for (revision, chart, version) in
            [("1.x", 1, "1.10.0+build.7"), ("1.10.0+build.7", 1, "1.10.0+build.7"), ("2.0.0-rc.1", 2, "2.0.0-rc.1")]
        {
            let resolved = client.oci_resolve(&repository, revision).await.unwrap();
            let layer = client.oci_pull(&repository, &resolved.digest).await.unwrap();
            assert_eq!(
                (&*resolved.version, layer.is_chart, layer.bytes),
                (version, true, charts[chart].bytes().unwrap())
            );
        }
        assert_eq!(registry.tokens_issued() - tokens_before, usize::from(auth == RegistryAuth::Token));
        assert_fails(client.oci_resolve(&repository, "3.x").await, NotFound, "none of");
        assert_fails(client.oci_resolve(&repository, "3.0.0").await, NotFound, "manifests/3.0.0 answered 404");
        let stranger = Client::new(&access(&registry, "not-sesame")).unwrap();
        assert_fails(stranger.oci_resolve(&repository, "1.2.0").await, Denied, "check the credentials");

        let indexed =
            ChartVersion { version: "1.2.0".into(), url: format!("{repository}:1.2.0"), digest: String::new() };
        let index = HttpServer::start(Router::new(), Tls::Off).unwrap();
        assert_fails(client.helm_chart(&index.url(), &indexed, false).await, Denied, "401");
        assert_eq!(client.helm_chart(&index.url(), &indexed, true).await.unwrap(), charts[0].bytes().unwrap());
        if auth == RegistryAuth::Token {
            let bearer_token = registry.token_for("charts/web").unwrap();
            let bearer = Client::new(&Access { bearer_token, ca_pem: registry.ca_pem(), ..Access::default() }).unwrap();
            assert_eq!(bearer.oci_tags(&repository).await.unwrap().len(), 3);
        }
    }
}

#[tokio::test]
async fn an_artifact_has_one_layer_and_the_digest_it_claims() {
    let registry = Registry::start(RegistryAuth::Open).unwrap();
    let repository = OciRepository::parse(&format!("oci://{}/team/app", registry.host())).unwrap();
    let client = Client::new(&plain_http()).unwrap();
    let content = archive(&[(Regular, "app.yaml", "a: 1")]);
    let digest =
        registry.push_artifact("team/app", "latest", &[(TAR, &content), ("text/plain", b"signature")]).unwrap();
    let two = registry.push_artifact("team/app", "two", &[(TAR, &content), (TAR, b"more")]).unwrap();

    for revision in ["latest", &digest] {
        assert_eq!(client.oci_resolve(&repository, revision).await.unwrap().digest, digest);
    }
    let layer = client.oci_pull(&repository, &digest).await.unwrap();
    assert_eq!((layer.is_chart, &layer.bytes), (false, &content));
    assert_fails(client.oci_pull(&repository, &two).await, Invalid, "one tar or tar+gzip layer, not 2");
    assert_fails(client.oci_resolve(&repository, "../../other").await, Invalid, "not a tag");
    assert_fails(client.oci_resolve(&repository, "sha256:abc").await, Invalid, "64 hexadecimal digits");
    let small = Client::with_limits(&plain_http(), Limits { archive_bytes: 100, ..Limits::default() }).unwrap();
    assert_fails(small.oci_pull(&repository, &digest).await, TooLarge, "100 bytes");

    let altered = archive(&[(Regular, "app.yaml", "a: 2")]);
    std::fs::write(registry.blob_path(&Digest::of_bytes(&content).to_string()), altered).unwrap();
    assert_fails(client.oci_pull(&repository, &digest).await, Invalid, "does not have that digest");
    std::fs::copy(registry.blob_path(&two), registry.blob_path(&digest)).unwrap();
    assert_fails(client.oci_pull(&repository, &digest).await, Invalid, &format!("{digest} does not have that digest"));
}

/// The reference registry neither pages its tags nor leaves out the digest, but others do.
#[tokio::test]
async fn tags_are_paged_and_a_digest_is_computed_if_not_given() {
    let tags = async |RawQuery(query): RawQuery| match query {
        None => ([("link", r#"</v2/app/tags/list?last=1.0.0>; rel="next""#)], r#"{"tags": ["1.0.0"]}"#).into_response(),
        Some(_) => r#"{"tags": ["1.1.0"]}"#.into_response(),
    };
    let routes = Router::new().route("/v2/app/tags/list", get(tags)).route("/v2/app/manifests/1.1.0", get("{}"));
    let server = HttpServer::start(routes, Tls::Off).unwrap();
    let repository = OciRepository::parse(&format!("{}/app", server.address())).unwrap();
    let resolved = Client::new(&plain_http()).unwrap().oci_resolve(&repository, "*").await.unwrap();
    assert_eq!((&*resolved.version, resolved.digest), ("1.1.0", format!("sha256:{}", Digest::of_bytes("{}"))));
}

#[test]
fn a_repository_is_a_host_and_a_path() {
    assert_eq!(OciRepository::parse("oci://LocalHost:1/a/b-c/").unwrap().to_string(), "oci://localhost:1/a/b-c");
    assert_fails(OciRepository::parse("oci://user:sesame@localhost/a"), Invalid, "cannot contain @");
    for text in ["localhost", "localhost/a:1.0", "localhost/../a", "https://localhost/a", "localhost/a?b"] {
        assert_fails(OciRepository::parse(text), Invalid, "oci://HOST/PATH");
    }
}
