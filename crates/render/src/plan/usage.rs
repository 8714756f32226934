//! What a chart's text shows that it may use. What it cannot use is neither hashed nor handed to it.

use std::{io::Read, ops::BitOrAssign};

use flate2::read::GzDecoder;

use crate::MAX_INPUT_BYTES;

/// Template functions whose result differs from run to run. `keys` and `values` have no fixed order.
const VARYING: [&str; 22] = [
    "ago",
    "bcrypt",
    "encryptAES",
    "genCA",
    "genCAWithKey",
    "genPrivateKey",
    "genSelfSignedCert",
    "genSelfSignedCertWithKey",
    "genSignedCert",
    "genSignedCertWithKey",
    "htpasswd",
    "keys",
    "now",
    "randAlpha",
    "randAlphaNum",
    "randAscii",
    "randBytes",
    "randInt",
    "randNumeric",
    "shuffle",
    "uuidv4",
    "values",
];

/// A usage says what a chart's templates read besides their values, and so what its render depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The chart's other files, through `.Files`.
    pub files: bool,
    pub kube_version: bool,
    pub api_versions: bool,
    pub randomness: bool,
}

impl BitOrAssign for Usage {
    fn bitor_assign(&mut self, other: Self) {
        self.files |= other.files;
        self.kube_version |= other.kube_version;
        self.api_versions |= other.api_versions;
        self.randomness |= other.randomness;
    }
}

impl Usage {
    pub const EVERYTHING: Self = Self { files: true, kube_version: true, api_versions: true, randomness: true };

    /// Of a template, a value file (`tpl` can run its text) or a packed chart.
    pub fn of(content: &[u8]) -> Self {
        if !content.starts_with(&[0x1f, 0x8b]) {
            return Self::of_text(&swell_manifest::yaml::decode(content));
        }
        let mut archive = Vec::new();
        match GzDecoder::new(content).take(MAX_INPUT_BYTES as u64 / 4).read_to_end(&mut archive) {
            Ok(length) if length < MAX_INPUT_BYTES / 4 => {
                let text = String::from_utf8_lossy(&archive);
                // An archive within the archive cannot be read as text.
                if text.contains(".tgz\0") { Self::EVERYTHING } else { Self::of_text(&text) }
            }
            _ => Self::EVERYTHING,
        }
    }

    fn of_text(text: &str) -> Self {
        let capabilities = || mentions(text, "Capabilities");
        let is_narrow = |rest: &str| rest.starts_with(".KubeVersion") || rest.starts_with(".HelmVersion");
        Self {
            files: mentions(text, "Files").next().is_some(),
            kube_version: text.contains("kubeVersion") || capabilities().next().is_some(),
            api_versions: !capabilities().all(is_narrow),
            randomness: text.split("{{").skip(1).any(calls_varying_function),
        }
    }
}

/// What follows each use of a name as a field or as a quoted key.
fn mentions<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let is_use = |(at, _): &(usize, _)| text[..*at].ends_with(['.', '"', '`']);
    text.match_indices(name).filter(is_use).map(|(at, name)| &text[at + name.len()..])
}

fn calls_varying_function(from_action: &str) -> bool {
    if from_action.trim_start_matches(['-', ' ']).starts_with("/*") {
        return false;
    }
    let action = from_action.split("}}").next().unwrap_or_default();
    let mut words = action.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_.$\"/".contains(letter));
    words.any(|word| VARYING.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_templates_use() {
        let nothing = Usage::default();
        for (text, usage) in [
            ("# Files and Capabilities for now\nkeys: {{ .Values.keys | quote }} {{/* now */}}", nothing),
            (r#"{{ include "values" $values }}"#, nothing),
            (r#"{{ $.Files.Get "a" }}"#, Usage { files: true, ..nothing }),
            (r#"{{ index . "Files" }}"#, Usage { files: true, ..nothing }),
            ("{{ .Capabilities.KubeVersion.Minor }}", Usage { kube_version: true, ..nothing }),
            ("{{ toYaml .Capabilities }}", Usage { kube_version: true, api_versions: true, ..nothing }),
            ("{{- default (randAlphaNum 8) .Values.password }}", Usage { randomness: true, ..nothing }),
            ("at: '{{now|date \"2006\"}}'", Usage { randomness: true, ..nothing }),
        ] {
            assert_eq!(Usage::of(text.as_bytes()), usage, "{text}");
        }
    }
}
