//! Buckets of servers that speak S3.

mod signature;

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::{Response, header::ETAG};
use roxmltree::{Document, Node};
use swell_manifest::Digest;
use url::Url;

use crate::{
    Client,
    ErrorKind::{Invalid, TooLarge, Unavailable},
    Result,
    client::{parse_url, read, send},
    without_credentials,
};

/// Each is a request of its own.
const MAX_OBJECTS: usize = 10_000;
/// A page has up to 1,000 keys, of up to 1 KiB.
const MAX_PAGE_BYTES: usize = 8 << 20;
const MAX_PAGES: usize = 200;
const DOWNLOADS_AT_ONCE: usize = 8;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Names an S3 bucket, and the prefix to read in it.
pub struct Bucket {
    /// The endpoint, with the bucket's name as its path.
    url: Url,
    prefix: String,
    region: String,
}

/// Lists a bucket's objects, with a digest that changes when any of them does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BucketListing {
    /// `sha256:<hex>` of the keys and their ETags.
    pub digest: String,
    objects: BTreeMap<String, Listed>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Listed {
    etag: String,
    size: usize,
}

impl Bucket {
    /// Reads `s3+https://ENDPOINT/BUCKET[/PREFIX][?region=REGION]`, or the same with `s3+http`.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || Invalid.because("a bucket's URL must be s3+https://ENDPOINT/BUCKET[/PREFIX][?region=REGION]");
        let written = parse_url(text.trim().strip_prefix("s3+").ok_or_else(invalid)?)?;
        let path = written.path().trim_start_matches('/');
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        let is_word = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let mut region = "us-east-1".to_owned();
        for (key, value) in written.query_pairs() {
            if key != "region" || !is_word(&value) {
                return Err(invalid());
            } else if !value.is_empty() {
                region = value.into();
            }
        }
        if name.is_empty() || !is_word(name) {
            return Err(invalid());
        }
        let url = parse_url(&format!("{}/{name}", written.origin().ascii_serialization()))?;
        Ok(Self { url, prefix: percent_decode_str(prefix).decode_utf8_lossy().into(), region })
    }
}

impl Client {
    /// Every object whose key starts with the prefix. Never some of them.
    pub async fn bucket_list(&self, bucket: &Bucket) -> Result<BucketListing> {
        let (mut objects, mut resume) = (BTreeMap::new(), String::new());
        for _ in 0..MAX_PAGES {
            let mut url = bucket.url.clone();
            url.set_query(Some(&format!(
                "{resume}list-type=2&prefix={}",
                utf8_percent_encode(&bucket.prefix, ESCAPED)
            )));
            let page = read(self.bucket_send(bucket, &url).await?, &url, MAX_PAGE_BYTES).await?;
            let unreadable =
                || Invalid.because(format!("{} did not answer with a list of objects", without_credentials(&url)));
            let token = read_page(&page, &mut objects).ok_or_else(unreadable)?;
            let bytes = objects.values().fold(0, |bytes, object| object.size.saturating_add(bytes));
            if objects.len() > MAX_OBJECTS || bytes > self.limits.archive_bytes {
                let limit = self.limits.archive_bytes >> 20;
                return Err(
                    TooLarge.because(format!("it holds over {MAX_OBJECTS} objects or {limit} MiB: give a prefix"))
                );
            }
            let Some(token) = token else {
                let lines: String = objects.iter().map(|(key, object)| format!("{key} {}\n", object.etag)).collect();
                return Ok(BucketListing { digest: format!("sha256:{}", Digest::of_bytes(lines)), objects });
            };
            resume = format!("continuation-token={}&", utf8_percent_encode(&token, ESCAPED));
        }
        Err(TooLarge.because(format!("its list has more than {MAX_PAGES} pages: give a prefix")))
    }

    /// By key. Fails if an object is no longer the one that was listed.
    pub async fn bucket_download(&self, bucket: &Bucket, listing: &BucketListing) -> Result<Vec<(String, Vec<u8>)>> {
        let downloads: Vec<_> =
            listing.objects.iter().map(|(key, listed)| self.bucket_object(bucket, key, listed)).collect();
        stream::iter(downloads).buffered(DOWNLOADS_AT_ONCE).try_collect().await
    }

    async fn bucket_object(&self, bucket: &Bucket, key: &str, listed: &Listed) -> Result<(String, Vec<u8>)> {
        if key.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(Invalid.because(format!("the key {key:?} is not a plain path: rename it, or give a prefix")));
        }
        let path: Vec<_> = key.split('/').map(|part| utf8_percent_encode(part, ESCAPED).to_string()).collect();
        let url = parse_url(&format!("{}/{}", bucket.url, path.join("/")))?;
        let response = self.bucket_send(bucket, &url).await?;
        let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok());
        if response.status().is_success() && etag.is_some_and(|etag| bare(etag) != listed.etag) {
            return Err(Unavailable.because(format!("{key} changed while the bucket was being read")));
        }
        Ok((key.to_owned(), read(response, &url, listed.size).await?))
    }

    async fn bucket_send(&self, bucket: &Bucket, url: &Url) -> Result<Response> {
        let mut request = self.http().get(url.clone());
        if !self.access.username.is_empty() {
            for (name, value) in signature::headers(url, &bucket.region, &self.access, jiff::Timestamp::now()) {
                request = request.header(name, value);
            }
        }
        send(request, url).await
    }
}

/// Gives the token for the next page, if there is one. `None` if this is no page of a listing.
fn read_page(page: &[u8], objects: &mut BTreeMap<String, Listed>) -> Option<Option<String>> {
    fn text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
        node.children().find(|child| child.tag_name().name() == name)?.text()
    }
    let document = Document::parse(str::from_utf8(page).ok()?).ok()?;
    let root = Some(document.root_element()).filter(|root| root.tag_name().name() == "ListBucketResult")?;
    for entry in root.children().filter(|child| child.tag_name().name() == "Contents") {
        let (key, size) = (text(entry, "Key")?, text(entry, "Size")?.parse().ok()?);
        // Consoles make folders as empty objects.
        if !key.ends_with('/') {
            objects.insert(key.to_owned(), Listed { etag: bare(text(entry, "ETag")?).to_owned(), size });
        }
    }
    match text(root, "IsTruncated") {
        Some("true") => Some(Some(text(root, "NextContinuationToken")?.to_owned())),
        _ => Some(None),
    }
}

fn bare(etag: &str) -> &str {
    etag.trim_start_matches("W/").trim_matches('"')
}
