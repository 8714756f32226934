//! Swell's YAML reader and writer against the real kubectl and Helm, on generated documents.
//!
//! `SWELL_TEST_SEED` and `SWELL_TEST_CASES` choose other and more documents.

mod generate;

use std::{collections::HashMap, process::Command};

use serde_json::{Value, json};
use swell_manifest::{Object, yaml};
use swell_testbed::{Scratch, Tool};

use generate::Generator;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn generate<T>(mut one: impl FnMut(&mut Generator) -> T) -> Vec<T> {
    let mut generator = Generator::new(setting("SWELL_TEST_SEED", 1));
    (0..setting("SWELL_TEST_CASES", 1000)).map(|_| one(&mut generator)).collect()
}

/// A manifest that ends in `body`, and that says which case it is.
fn manifest(case: usize, body: &str) -> String {
    format!("apiVersion: test.example/v1\nkind: Case\nmetadata: {{name: '{case}'}}\n{body}")
}

/// The objects that kubectl reads from each file, or `None` where it refuses the file.
fn kubectl_reads(files: &[Vec<u8>]) -> Vec<Option<Vec<Value>>> {
    let folder = Scratch::new("yaml").unwrap();
    for (case, file) in files.iter().enumerate() {
        folder.write(format!("cases/{case}.yaml"), file).unwrap();
    }
    let output = Command::new(Tool::KUBECTL.ensure().unwrap())
        .current_dir(folder.path())
        .env("KUBECONFIG", folder.join("none"))
        .args(["annotate", "--local", "--filename=cases", "--output=json", "absent-"])
        .output()
        .unwrap();
    let mut read: HashMap<String, Vec<Value>> = HashMap::new();
    for object in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let object = object.unwrap();
        read.entry(object.name().to_owned()).or_default().push(object);
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!read.is_empty(), "kubectl read nothing: {errors}");
    (0..files.len())
        .map(|case| read.remove(&case.to_string()).filter(|_| !errors.contains(&format!("cases/{case}.yaml"))))
        .collect()
}

/// Equality of the content. A float may be a rounding apart, since it has passed through text.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| left.0 == right.0 && (left.0 == "metadata" || same(left.1, right.1)))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(left, right))
        }
        (Value::Number(left), Value::Number(right)) if !left.is_i64() && !right.is_i64() => {
            (left.as_f64().unwrap() / right.as_f64().unwrap() - 1.0).abs() < 1e-15
        }
        _ => left == right,
    }
}

#[derive(PartialEq)]
enum Refusals {
    MustMatch,
    /// Swell may read a file that kubectl refuses.
    MayBeFewer,
}

#[track_caller]
fn check_against_kubectl(files: &[Vec<u8>], refusals: Refusals) {
    let theirs = kubectl_reads(files);
    let accepted = theirs.iter().flatten().count();
    assert!(accepted * 4 > files.len(), "kubectl accepted only {accepted} of {} files", files.len());
    let mut differences = Vec::new();
    for (file, theirs) in files.iter().zip(theirs) {
        let ours = yaml::read_documents(file)
            .map(|documents| documents.into_iter().map(|document| document.value).collect::<Value>());
        let agree = match (&ours, &theirs) {
            (Ok(ours), Some(theirs)) => same(ours, &theirs.clone().into()),
            (Err(_), Some(_)) => false,
            (Ok(_), None) => refusals == Refusals::MayBeFewer,
            (Err(_), None) => true,
        };
        if !agree {
            let ours = ours.map_or_else(|error| error.to_string(), |ours| ours.to_string());
            differences.push(format!("{:?}\n  Swell:   {ours}\n  kubectl: {}", yaml::decode(file), json!(theirs)));
        }
    }
    differences.sort_by_key(String::len);
    let shortest = differences[..differences.len().min(20)].join("\n");
    assert!(differences.is_empty(), "{} of {} files differ:\n{shortest}", differences.len(), files.len());
}

fn as_files(bodies: Vec<String>) -> Vec<Vec<u8>> {
    bodies.iter().enumerate().map(|(case, body)| manifest(case, body).into_bytes()).collect()
}

#[test]
fn scalars_read_as_in_kubectl() {
    let bodies = generate(|generator| format!("value: {}{}\n", generator.tag(), generator.word()));
    check_against_kubectl(&as_files(bodies), Refusals::MustMatch);
}

#[test]
fn keys_read_as_in_kubectl() {
    let bodies = generate(|generator| format!("value:\n  {}: 1\n", generator.word()));
    check_against_kubectl(&as_files(bodies), Refusals::MustMatch);
}

#[test]
fn documents_read_as_in_kubectl_however_they_are_saved() {
    let mut cases = 0..;
    let files = generate(|generator| {
        let case = cases.next().unwrap();
        let mut text = generator.pick(&["", "---\n", "# title\n\n", "---\n---\n"]).to_owned();
        for document in 0..=generator.below(2) {
            if document > 0 {
                text += generator.pick(&["---\n", "--- # next\n", "...\n---\n", "---\n# nothing\n---\n"]);
            }
            text += &manifest(case, &generator.body());
        }
        generator.save(&text)
    });
    check_against_kubectl(&files, Refusals::MustMatch);
}

#[test]
fn json_reads_as_in_kubectl() {
    let mut cases = 0..;
    let files = generate(|generator| {
        let name = cases.next().unwrap().to_string();
        let separator = generator.pick(&["", "\n", "\n---\n"]);
        let documents: Vec<_> = (0..=generator.below(3))
            .map(|_| format!("{:#}", json!({ "apiVersion": "test.example/v1", "kind": "Case", "metadata": { "name": name }, "value": generator.value(2) })))
            .collect();
        documents.join(separator).into_bytes()
    });
    check_against_kubectl(&files, Refusals::MayBeFewer);
}

#[test]
fn a_typo_that_kubectl_accepts_reads_the_same() {
    let bodies = generate(|generator| {
        let body = generator.body();
        generator.mistype(&body)
    });
    check_against_kubectl(&as_files(bodies), Refusals::MayBeFewer);
}

#[test]
fn what_swell_writes_reads_back_in_kubectl_and_helm() {
    let values = generate(|generator| generator.value(3));
    let written = values.iter().map(|value| yaml::write(&json!({ "value": value }))).collect();
    for (value, read) in values.iter().zip(kubectl_reads(&as_files(written))) {
        assert!(read.as_ref().is_some_and(|read| same(value, &read[0]["value"])), "{value} came back as {read:?}");
    }

    let folder = Scratch::new("yaml").unwrap();
    folder.write("chart/Chart.yaml", "{apiVersion: v2, name: echo, version: 1.0.0}").unwrap();
    folder.write("chart/templates/echo.yaml", "echo: {{ toJson .Values.all | b64enc }}").unwrap();
    folder.write("values.yaml", yaml::write(&json!({ "all": values }))).unwrap();
    let mut helm = Command::new(Tool::HELM.ensure().unwrap());
    let output = helm.current_dir(folder.path()).args(["template", "chart", "--values=values.yaml"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let echo = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        yaml::read_one(&output.stdout).unwrap().str_at("/echo"),
    );
    let read: Vec<Value> = serde_json::from_slice(&echo.unwrap()).unwrap();
    assert_eq!(read.len(), values.len());
    for (value, read) in values.iter().zip(&read) {
        assert!(same(value, read), "{value} came back as {read}");
    }
}
