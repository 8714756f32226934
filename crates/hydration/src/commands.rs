//! The commands with which a person gets the same manifests from the dry source's folder.

use swell_api::source::{Helm, Kustomize};

use crate::Member;

/// `source_type` is the tool that rendered it. Plain files and plugins have no such commands.
pub fn of(member: &Member, source_type: &str) -> Vec<String> {
    let dry = &member.spec.dry_source;
    match source_type {
        "Helm" => vec![helm(member, &dry.helm.clone().unwrap_or_default())],
        "Kustomize" => kustomize(&dry.kustomize.clone().unwrap_or_default()),
        _ => Vec::new(),
    }
}

fn helm(member: &Member, helm: &Helm) -> String {
    let or = |own: &str, otherwise: &str| if own.is_empty() { otherwise.to_owned() } else { own.to_owned() };
    let mut options = vec![
        ("--name-template", or(&helm.release_name, &member.name)),
        ("--namespace", or(&helm.namespace, &member.destination_namespace)),
        ("--kube-version", helm.kube_version.clone()),
    ];
    options.extend(helm.api_versions.iter().map(|version| ("--api-versions", version.clone())));
    options.extend(helm.value_files.iter().map(|file| ("--values", swell_mask::without_logins(file))));
    if !helm.values.is_empty() || helm.values_object.is_some() {
        options.push(("--values", "<a file with the Application's inline values>".into()));
    }
    for parameter in &helm.parameters {
        let flag = if parameter.force_string { "--set-string" } else { "--set" };
        options.push((flag, format!("{}={}", parameter.name, parameter.value)));
    }
    options.extend(helm.file_parameters.iter().map(|file| ("--set-file", format!("{}={}", file.name, file.path))));

    let mut command = "helm template .".to_owned();
    for (flag, value) in options.iter().filter(|(_, value)| !value.is_empty()) {
        command += &format!(" {flag} {}", quote(value));
    }
    let switches = [
        (!helm.skip_crds, " --include-crds"),
        (helm.skip_tests, " --skip-tests"),
        (helm.skip_schema_validation, " --skip-schema-validation"),
    ];
    command.extend(switches.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| *flag));
    command
}

fn kustomize(options: &Kustomize) -> Vec<String> {
    let mut edits = vec![
        ("set nameprefix --", options.name_prefix.clone()),
        ("set namesuffix --", options.name_suffix.clone()),
        ("set namespace --", options.namespace.clone()),
    ];
    edits.extend(options.images.iter().map(|image| ("set image", image.clone())));
    for replicas in &options.replicas {
        let count = serde_json::json!(replicas.count).to_string();
        edits.push(("set replicas", format!("{}={}", replicas.name, count.trim_matches('"'))));
    }
    let add_label = if options.label_without_selector { "add label --without-selector" } else { "add label" };
    edits.extend(options.common_labels.iter().map(|(key, value)| (add_label, format!("{key}:{value}"))));
    edits.extend(options.common_annotations.iter().map(|(key, value)| ("add annotation", format!("{key}:{value}"))));
    edits.extend(options.components.iter().map(|component| ("add component", component.clone())));
    if !options.patches.is_empty() {
        edits.push(("add patch --patch", "<each of the Application's patches>".into()));
    }
    let edits = edits.iter().filter(|(_, value)| !value.is_empty());
    let edits = edits.map(|(verb, value)| format!("kustomize edit {verb} {}", quote(value)));
    edits.chain(["kustomize build .".to_owned()]).collect()
}

/// People paste these commands into a shell.
pub fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./:=@,+".contains(letter));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
