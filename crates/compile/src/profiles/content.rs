//! Reads what a profile refers to: ConfigMaps, Secrets and Flux's sources.

use std::{io::Read, sync::Arc};

use flate2::read::GzDecoder;
use serde_json::Value;
use swell_manifest::{Object, expand_lists, yaml};

use super::templates::Templates;
use crate::{
    Pass, Stop,
    flux::source::{self, clean},
    json::{Texts, bytes_of, data_of, is_on},
    pass::{Result, name_of},
    world::{CONFIG_MAP, SECRET},
};

pub const TEMPLATE: &str = "projectsveltos.io/template";
/// Only a Secret that was meant for it can be sent to a cluster.
pub const SECRET_TYPE: &str = "addons.projectsveltos.io/cluster-profile";
const ARCHIVE: &str = "kustomize.tar.gz";
const MAX_UNPACKED_BYTES: u64 = 32 << 20;
/// Of one text. More would not fit in the Secret that holds the manifests.
const MAX_VALUES: usize = 1_200_000;

pub fn is_holder(reference: &Value) -> bool {
    matches!(reference.kind(), "ConfigMap" | "Secret")
}

/// `None` if it is optional and absent.
pub fn find(pass: &Pass, templates: &Templates, reference: &Value) -> Result<Option<Arc<Value>>> {
    let (namespace, name) = templates.address(pass, reference)?;
    let found = match reference.kind() {
        "ConfigMap" => pass.require(CONFIG_MAP, &namespace, &name),
        "Secret" => pass.require(SECRET, &namespace, &name),
        kind => source::find(pass, kind, &namespace, &name).map_err(|stop| stop.because("NotFound")),
    };
    match found {
        Err(Stop::Failed { reason: "NotFound", .. }) if is_on(reference, "/optional") => Ok(None),
        Ok(secret) if secret.kind() == "Secret" && secret["type"] != SECRET_TYPE => {
            Err(Stop::failed("WrongSecretType", format!("{} must have the type {SECRET_TYPE}", name_of(&secret))))
        }
        found => found.map(Some),
    }
}

/// The texts of an object, rendered if it asks for that, each with a name for messages.
pub fn rendered(
    pass: &Pass,
    templates: &Templates,
    origin: &Value,
    texts: Texts,
) -> Result<Vec<(String, String, String)>> {
    let render = |(key, text): (String, String)| {
        let place = format!("{}, {key}", name_of(origin));
        let text = match origin.annotation(TEMPLATE) {
            Some(_) => templates.render(pass, &text).map_err(|stop| stop.about(&place))?,
            None => text,
        };
        Ok((place, key, text))
    };
    texts.into_iter().map(render).collect()
}

/// The entries of all that a list of references names, in order: a name for messages, the key, and the text.
pub fn entries(pass: &Pass, templates: &Templates, references: &[Value]) -> Result<Vec<(String, String, String)>> {
    let mut all = Vec::new();
    for reference in references {
        if let Some(holder) = find(pass, templates, reference)? {
            all.extend(rendered(pass, templates, &holder, data_of(&holder))?);
        }
    }
    Ok(all)
}

/// A document that is no object is an error: skipping it would prune what it was meant to be.
pub fn manifests(place: &str, text: &str) -> Result<Vec<Value>> {
    let failed = |why: String| Stop::failed("InvalidManifest", format!("{place}: {why}"));
    let mut all = Vec::new();
    // The renderer counts the objects, with the Application's other ones.
    let documents = yaml::read_within(text.as_bytes(), yaml::Quota { objects: usize::MAX, values: MAX_VALUES })
        .map_err(|_| {
            failed(format!("it has more than the limit of {MAX_VALUES} keys and values: split the profile"))
        })?;
    for document in documents.map_err(|error| failed(error.to_string()))? {
        for object in expand_lists(document.value).into_iter().filter(|object| !object.is_null()) {
            if [object.api_version(), object.kind(), object.name()].contains(&"") {
                return Err(failed(format!(
                    "line {}: an object needs apiVersion, kind and metadata.name",
                    document.line
                )));
            }
            all.push(object);
        }
    }
    Ok(all)
}

pub fn unpack(holder: &Value) -> Result<Texts> {
    let failed = |why: String| Stop::failed("InvalidArchive", format!("{}, {ARCHIVE}: {why}", name_of(holder)));
    let packed = bytes_of(holder, ARCHIVE).ok_or_else(|| failed("there is no such key".into()))?;
    let read = || -> std::io::Result<Texts> {
        let mut unpacked = Vec::new();
        if GzDecoder::new(&packed[..]).take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked)? as u64 == MAX_UNPACKED_BYTES
        {
            return Err(std::io::Error::other(format!("it holds more than {} MiB", MAX_UNPACKED_BYTES >> 20)));
        }
        let mut files = Texts::new();
        for entry in tar::Archive::new(&unpacked[..]).entries()? {
            let (mut entry, mut bytes) = (entry?, Vec::new());
            if entry.header().entry_type().is_file() {
                entry.read_to_end(&mut bytes)?;
                // Archivers add binary files of their own. A build that needs one says which is missing.
                files.extend(
                    String::from_utf8(bytes)
                        .ok()
                        .map(|text| (clean(&String::from_utf8_lossy(&entry.path_bytes())), text)),
                );
            }
        }
        Ok(files)
    };
    read().map_err(|error| failed(error.to_string()))
}
