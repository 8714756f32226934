//! JSON, YAML, escapes, digests and URLs.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value as Json;
use sha2::Digest;
use swell_manifest::yaml;

use super::{MANY, Result, basic::print};
use crate::{
    format::is_invisible,
    value::{Value, within_limit},
};

const BASE32: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

functions! { a;
    "toJson" 1..=1 => safe_in_html(&a[0].to_json().to_string()),
    "toPrettyJson" 1..=1 => safe_in_html(&format!("{:#}", a[0].to_json())),
    "toRawJson" 1..=1 => a[0].to_json().to_string(),
    "fromJson" 1..=1 => from_json(a.text(0)?).unwrap_or_default(),
    "mustFromJson" 1..=1 => from_json(a.text(0)?)?,
    "toYaml" 1..=1 => {
        let text = yaml::write(&a[0].to_json());
        text.strip_suffix('\n').unwrap_or(&text).to_owned()
    },
    "fromYaml" 1..=1 => from_yaml(a.text(0)?, Value::map([]))?,
    "fromYamlArray" 1..=1 => from_yaml(a.text(0)?, Value::List([].into()))?,
    "b64enc" 1..=1 => STANDARD.encode(a.text(0)?),
    "b64dec" 1..=1 => {
        let bytes = STANDARD.decode(a.text(0)?.replace(['\r', '\n'], "")).map_err(|_| "the text is not base64")?;
        String::from_utf8_lossy(&bytes).into_owned()
    },
    "b32enc" 1..=1 => a.text(0)?.as_bytes().chunks(5).flat_map(base32_group).collect::<String>(),
    "b32dec" 1..=1 => from_base32(a.text(0)?).ok_or("the text is not base32")?,
    "sha1sum" 1..=1 => hex::encode(sha1::Sha1::digest(a.text(0)?)),
    "sha256sum" 1..=1 => hex::encode(sha2::Sha256::digest(a.text(0)?)),
    "sha512sum" 1..=1 => hex::encode(sha2::Sha512::digest(a.text(0)?)),
    "adler32sum" 1..=1 => {
        let add = |(low, high): (u32, u32), byte| ((low + u32::from(byte)) % 65521, (high + low + u32::from(byte)) % 65521);
        let (low, high) = a.text(0)?.bytes().fold((1, 0), add);
        (high << 16 | low).to_string()
    },
    "randBytes" 1..=1 => {
        within_limit(a.size(0)?)?;
        STANDARD.encode((0..a.size(0)?).map(|_| rand::random()).collect::<Vec<u8>>())
    },
    "uuidv4" 0..=0 => {
        let digits = format!("{:032x}", rand::random::<u128>() & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62);
        [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
    },
    "urlquery" 0..=MANY => print(a).bytes().map(|byte| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    }).collect::<String>(),
    "html" 0..=MANY => [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&#34;"), ("'", "&#39;")]
        .into_iter()
        .fold(print(a), |text, (sign, entity)| text.replace(sign, entity)),
    "js" 0..=MANY => print(a).chars().map(|c| match c {
        '\\' | '\'' | '"' => format!("\\{c}"),
        _ if "<>&=".contains(c) || is_invisible(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.into(),
    }).collect::<String>(),
    "urlParse" 1..=1 => url_parts(a.text(0)?),
    "urlJoin" 1..=1 => {
        let parts = a.map(0)?;
        let part = |before: &str, key: &str, after: &str| {
            parts.get(key).filter(Value::is_true).map(|text| format!("{before}{text}{after}")).unwrap_or_default()
        };
        let server = part("", "userinfo", "@") + &part("", "host", "");
        let path = part("", "path", "");
        let (slashes, root) = if server.is_empty() { ("", "") } else { ("//", if path.is_empty() || path.starts_with('/') { "" } else { "/" }) };
        let rest = part("", "opaque", "") + &part("?", "query", "") + &part("#", "fragment", "");
        format!("{}{slashes}{server}{root}{}{rest}", part("", "scheme", ":"), path.replace(' ', "%20"))
    },
}

fn safe_in_html(json: &str) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json.to_owned(), escape)
}

fn from_json(text: &str) -> Result<Value> {
    serde_json::from_str::<Json>(text).map(|json| Value::from_json(&json, &[])).map_err(|error| error.to_string())
}

fn from_yaml(text: &str, empty: Value) -> Result<Value> {
    match Value::from_json(&yaml::read_one(text.as_bytes()).map_err(|error| error.to_string())?, &[]) {
        Value::Nil => Ok(empty),
        value if value.kind() == empty.kind() => Ok(value),
        value => Err(format!("the YAML holds a {}, not a {}", value.kind(), empty.kind())),
    }
}

fn base32_group(bytes: &[u8]) -> impl Iterator<Item = char> {
    let bits = (0..5).fold(0, |bits, index| bits << 8 | u64::from(*bytes.get(index).unwrap_or(&0)));
    let used = (bytes.len() * 8).div_ceil(5);
    (0..8)
        .map(move |index| if index < used { char::from(BASE32[(bits >> (35 - 5 * index)) as usize & 31]) } else { '=' })
}

fn from_base32(text: &str) -> Option<String> {
    let (mut bytes, mut bits, mut count) = (Vec::new(), 0_usize, 0);
    for letter in text.trim_end_matches('=').bytes() {
        bits = bits << 5 | BASE32.iter().position(|known| *known == letter)?;
        count += 5;
        if count >= 8 {
            count -= 8;
            bytes.push((bits >> count) as u8);
        }
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Cuts the text as Go does, without the normalising that a browser's parser would add.
fn url_parts(url: &str) -> Value {
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let (scheme, rest) = rest.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", rest));
    let ((server, path), opaque) = match rest.strip_prefix("//") {
        Some(rest) => (rest.split_at(rest.find('/').unwrap_or(rest.len())), ""),
        None if scheme.is_empty() || rest.starts_with('/') => (("", rest), ""),
        None => (("", ""), rest),
    };
    let (userinfo, host) = server.rsplit_once('@').unwrap_or(("", server));
    let hostname = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(name, _)| name);
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let names = ["scheme", "userinfo", "host", "hostname", "path", "opaque", "query", "fragment"];
    let parts =
        [&scheme.to_lowercase(), userinfo, host, hostname.trim_matches(['[', ']']), &path, opaque, query, fragment];
    Value::map(names.map(String::from).into_iter().zip(parts.map(Value::from)))
}
