//! AWS Signature Version 4, for a GET without a body.

use aws_lc_rs::hmac;
use jiff::Timestamp;
use swell_manifest::Digest;
use url::{Position, Url};

use crate::Access;

const SIGNED_HEADERS: &str = "host;x-amz-content-sha256;x-amz-date";

/// The headers to add. The URL's path and query must be in canonical form already.
pub fn headers(url: &Url, region: &str, access: &Access, now: Timestamp) -> [(&'static str, String); 3] {
    let (time, body) = (now.strftime("%Y%m%dT%H%M%SZ").to_string(), Digest::of_bytes("").to_string());
    let (host, path, query) =
        (&url[Position::BeforeHost..Position::AfterPort], url.path(), url.query().unwrap_or_default());
    let request = format!(
        "GET\n{path}\n{query}\nhost:{host}\nx-amz-content-sha256:{body}\nx-amz-date:{time}\n\n{SIGNED_HEADERS}\n{body}"
    );
    let scope = [&time[..8], region, "s3", "aws4_request"];
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), Digest::of_bytes(request));

    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let key = scope.into_iter().fold(format!("AWS4{}", access.password).into_bytes(), sign);
    let (credential, signature) =
        (format!("{}/{}", access.username, scope.join("/")), hex::encode(sign(key, &statement)));
    let authorization =
        format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={SIGNED_HEADERS}, Signature={signature}");
    [("authorization", authorization), ("x-amz-content-sha256", body), ("x-amz-date", time)]
}
