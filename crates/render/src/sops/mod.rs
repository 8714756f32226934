//! Opens what SOPS has encrypted for age keys, where Flux would.
//!
//! The `sops` program is not used: it would call whichever key server a file names, with the renderer's identity.
//! Each value is authenticated together with its path. As in Flux, the file's own MAC is not checked, because
//! Kustomize changes the fields that it covers.

use aes_gcm::{AeadInOut, AesGcm, KeyInit, aead::consts::U32, aes::Aes256};
use age::x25519::Identity;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_manifest::{Object, ObjectKey, yaml};

use crate::{Error, Result};

type Cipher = AesGcm<Aes256, U32>;

const VALUE_START: &str = "ENC[AES256_GCM,";
const ARMOR_START: &str = "-----BEGIN AGE ENCRYPTED FILE-----";
const ARMOR_END: &str = "-----END AGE ENCRYPTED FILE-----";

/// Decrypts SOPS files with a set of age identities.
pub struct Opener {
    identities: Vec<Identity>,
    /// What it has opened, in each form in which a tool might quote it.
    pub plaintexts: Vec<String>,
}

impl Opener {
    /// Each of `keys` is an identity, or a file of them.
    pub fn new(keys: &[String]) -> Result<Self> {
        let lines = keys.iter().flat_map(|key| key.lines()).map(str::trim);
        let identities = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::parse);
        let identities = identities.collect::<std::result::Result<_, _>>().map_err(|_| {
            Error::input("a decryption key is damaged, or is no X25519 age identity (AGE-SECRET-KEY-1…)")
        })?;
        Ok(Self { identities, plaintexts: Vec::new() })
    }

    /// An encrypted object, or a Secret whose values are encrypted files. Any other stays as it is.
    pub fn open_object(&mut self, object: &mut Value) -> Result<()> {
        let key = ObjectKey::of(object);
        let is_secret = key.group.is_empty() && key.kind == "Secret";
        if object.annotation("kustomize.toolkit.fluxcd.io/decrypt") == Some("disabled") {
            Ok(())
        } else if self.identities.is_empty() {
            let refusal = || Error::input(format!("{key} is encrypted with SOPS: set spec.decryption, with its key"));
            if is_secret && is_encrypted(object) { Err(refusal()) } else { Ok(()) }
        } else if is_encrypted(object) {
            self.document(object).map_err(|error| error.within(key))
        } else {
            let data = if is_secret { object.get_mut("data").and_then(Value::as_object_mut) } else { None };
            for (name, value) in data.into_iter().flatten() {
                let content = value.as_str().and_then(|text| STANDARD.decode(text).ok()).unwrap_or_default();
                let plain = self.open_file(name, &content).map_err(|error| error.within(format!("{key}: {name}")))?;
                plain.into_iter().for_each(|plain| *value = STANDARD.encode(plain).into());
            }
            Ok(())
        }
    }

    /// `None` if it is not encrypted. The name's extension tells a JSON or YAML file from a binary one in that wrapping.
    pub fn open_file(&mut self, name: &str, content: &[u8]) -> Result<Option<Vec<u8>>> {
        let text = yaml::decode(content);
        if !text.contains(VALUE_START) {
            return Ok(None);
        }
        let plain = if text.contains("\nsops_mac=") {
            self.lines(&text, false)?
        } else if text.lines().any(|line| line.trim() == "[sops]") {
            self.lines(&text, true)?
        } else {
            let Some(plain) = self.structured(name, content)? else { return Ok(None) };
            plain
        };
        self.plaintexts.push(STANDARD.encode(&plain));
        Ok(Some(plain))
    }

    fn structured(&mut self, name: &str, content: &[u8]) -> Result<Option<Vec<u8>>> {
        let documents = yaml::read_documents(content).unwrap_or_default();
        let mut documents: Vec<_> = documents.into_iter().map(|document| document.value).collect();
        if !documents.iter().any(is_encrypted) {
            return Ok(None);
        }
        if let [only] = &documents[..]
            && only.as_object().is_some_and(|fields| fields.len() == 2 && only.str_at("/data").starts_with(VALUE_START))
            && ![".json", ".yaml", ".yml"].iter().any(|extension| name.ends_with(extension))
        {
            return Ok(Some(self.decrypt(&self.cipher_of(only)?, only.str_at("/data"), "data:")?));
        }
        documents.iter_mut().filter(|document| is_encrypted(document)).try_for_each(|each| self.document(each))?;
        let is_json = name.ends_with(".json") || (!name.ends_with("ml") && content.starts_with(b"{"));
        let write = |document: &Value| if is_json { format!("{document:#}\n") } else { yaml::write(document) };
        Ok(Some(documents.iter().map(write).collect::<Vec<_>>().join("---\n").into()))
    }

    /// A dotenv or an INI file. Its comments are left out.
    fn lines(&mut self, text: &str, is_ini: bool) -> Result<Vec<u8>> {
        let wrapped = text.split(ARMOR_START).filter_map(|rest| rest.split_once(ARMOR_END));
        let cipher = self
            .cipher(wrapped.map(|(armored, _)| format!("{ARMOR_START}{}{ARMOR_END}", armored.replace("\\n", "\n"))))?;

        let (mut plain, mut section) = (Vec::new(), if is_ini { "DEFAULT:".to_owned() } else { String::new() });
        for line in text.lines().filter(|line| !line.starts_with(['#', ';'])) {
            if let Some(name) = line.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                section = format!("{name}:");
            }
            if section == "sops:" || (!is_ini && line.starts_with("sops_")) {
                continue;
            }
            match line.find(VALUE_START).map(|at| line.split_at(at)) {
                Some((start, sealed)) => {
                    let path = format!("{section}{}:", start.trim_end_matches([' ', '=']));
                    let value = self.decrypt(&cipher, sealed.trim_end(), &path)?;
                    let value = String::from_utf8_lossy(&value);
                    let written = match is_ini && value.contains(['\n', '#', ';']) {
                        true => format!(r#"{start}"""{value}""""#),
                        false => format!("{start}{}", value.replace('\n', "\\n")),
                    };
                    plain.extend(written.bytes());
                }
                None => plain.extend(line.bytes()),
            }
            plain.push(b'\n');
        }
        Ok(plain)
    }

    fn document(&mut self, document: &mut Value) -> Result<()> {
        let cipher = self.cipher_of(document)?;
        document.as_object_mut().map(|fields| fields.remove("sops"));
        self.value(&cipher, document, "")
    }

    fn value(&mut self, cipher: &Cipher, value: &mut Value, path: &str) -> Result<()> {
        match value {
            Value::Object(fields) => {
                fields.iter_mut().try_for_each(|(key, field)| self.value(cipher, field, &format!("{path}{key}:")))?;
            }
            Value::Array(items) => {
                let is_comment = |text: &str| text.starts_with(VALUE_START) && text.ends_with("type:comment]");
                items.retain(|item| !item.as_str().is_some_and(is_comment));
                items.iter_mut().try_for_each(|item| self.value(cipher, item, path))?;
            }
            Value::String(sealed) if sealed.starts_with(VALUE_START) => {
                let text = String::from_utf8_lossy(&self.decrypt(cipher, sealed, path)?).into_owned();
                let is_typed = ["type:int]", "type:float]", "type:bool]"].iter().any(|end| sealed.ends_with(end));
                *value = is_typed.then(|| yaml::read_one(text.as_bytes()).ok()).flatten().unwrap_or(text.into());
            }
            _ => {}
        }
        Ok(())
    }

    fn cipher_of(&self, document: &Value) -> Result<Cipher> {
        if document.list_at("/sops/key_groups").len() > 1 {
            return Err(Error::input("its SOPS key is split among key groups, which is not supported"));
        }
        let entries = ["/sops/age", "/sops/key_groups/0/age"].into_iter().flat_map(|list| document.list_at(list));
        self.cipher(entries.map(|entry| entry.str_at("/enc").to_owned()))
    }

    fn cipher(&self, mut wrapped_keys: impl Iterator<Item = String>) -> Result<Cipher> {
        let key = wrapped_keys.find_map(|armored| {
            self.identities.iter().find_map(|identity| age::decrypt(identity, armored.trim().as_bytes()).ok())
        });
        key.and_then(|key| Cipher::new_from_slice(&key).ok()).ok_or_else(|| {
            Error::input("none of the decryption keys opens it: encrypt it with SOPS for one of these age keys")
        })
    }

    fn decrypt(&mut self, cipher: &Cipher, sealed: &str, path: &str) -> Result<Vec<u8>> {
        let part = |name| STANDARD.decode(sealed.split(',').find_map(|part| part.strip_prefix(name))?).ok();
        let open = || {
            let (mut data, nonce, tag) = (part("data:")?, part("iv:")?, part("tag:")?);
            let (nonce, tag) = (nonce[..].try_into().ok()?, tag[..].try_into().ok()?);
            cipher.decrypt_inout_detached(nonce, path.as_bytes(), data.as_mut_slice().into(), tag).ok()?;
            Some(data)
        };
        let plain = open().ok_or_else(|| {
            let field = path.trim_end_matches(':').replace(':', ".");
            Error::input(format!("{field} was changed or moved after SOPS encrypted it: edit the file with sops"))
        })?;
        self.plaintexts.extend([String::from_utf8_lossy(&plain).into_owned(), STANDARD.encode(&plain)]);
        Ok(plain)
    }
}

fn is_encrypted(document: &Value) -> bool {
    document.at("/sops/mac").is_some()
}
