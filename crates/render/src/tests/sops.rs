//! Files that the real `sops` has encrypted.

use std::{process::Command, sync::LazyLock};

use age::{secrecy::ExposeSecret, x25519::Identity};

use super::*;

const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: correct-horse, empty: ''}\n";

/// An age identity, and its recipient.
#[expect(deprecated, reason = "X25519 is the kind of key that SOPS files are opened with")]
fn key_pair(number: u8) -> (String, String) {
    static IDENTITIES: LazyLock<[Identity; 3]> = LazyLock::new(|| std::array::from_fn(|_| Identity::generate()));
    let identity = &IDENTITIES[usize::from(number) - 1];
    (identity.to_string().expose_secret().to_owned(), identity.to_public().to_string())
}

/// For the keys 1 and 2.
fn encrypt(name: &str, content: &str, fields: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let mut sops = Command::new(Tool::SOPS.ensure().unwrap());
    let recipients = format!("{},{}", key_pair(1).1, key_pair(2).1);
    sops.current_dir(folder.path()).args(["encrypt", "--age", &recipients, "--encrypted-regex", fields, name]);
    swell_tools::output(&mut sops).unwrap()
}

fn with_key(number: u8) -> Value {
    json!({ "build": { "ageKeys": [format!("# A key file\n{}\n", key_pair(number).0)] } })
}

#[test]
fn an_encrypted_source_builds_to_what_the_plain_one_does() {
    let kustomization = "
        namespace: shop
        resources: [secret.yaml, typed.yaml]
        patches: [{path: patch.yaml}]
        secretGenerator: [{name: made, envs: [a.env], files: [key.pem, config.yaml=b.yaml, c.ini]}]";
    let typed = "apiVersion: a/v1\nkind: A\nmetadata: {name: a}\nspec:\n  all:\n  # Why\n  - 1\n  - {b: true, c: 1.5, d: '2'}\n";
    let files = [
        ("secret.yaml", SECRET, "^stringData$"),
        ("typed.yaml", typed, "^spec$"),
        ("patch.yaml", "apiVersion: a/v1\nkind: A\nmetadata: {name: a}\npatched: secretly\n", "^patched$"),
        ("a.env", "# Note\nUSER=admin\nPASSWORD=a=b c\n", ".*"),
        ("key.pem", "two\nlines\n", ".*"),
        ("b.yaml", "a:\n  b: c\n", ".*"),
        ("c.ini", "[db]\npassword = x\n\n", ".*"),
    ];
    let mut plain = Site::new(&[("kustomization.yaml", kustomization)]);
    let mut sealed = Site::new(&[("kustomization.yaml", kustomization)]);
    for (name, content, fields) in files {
        plain.files().insert(name.into(), content.into());
        sealed.files().insert(name.into(), encrypt(name, content, fields));
        assert!(sealed.files()[name].contains("ENC["), "{name}");
    }
    assert_eq!(sealed.finish(".", with_key(2)), plain.finish(".", json!({ "build": {} })));
}

#[test]
fn what_cannot_be_opened_is_an_error_that_shows_no_secret() {
    let sealed = encrypt("secret.yaml", SECRET, "^stringData$");
    let mut site = Site::new(&[("secret.yaml", &sealed)]);
    site.refuses(".", json!({ "build": {} }), "login is encrypted with SOPS");
    site.refuses(".", with_key(3), "login: none of the decryption keys opens it");
    let damaged = key_pair(1).0 + "Q";
    let error = site.refuses(".", json!({ "build": { "ageKeys": [damaged] } }), "a decryption key is damaged");
    assert!(!error.message.contains(&damaged[16..30]), "{error}");
    site.files().insert("secret.yaml".into(), sealed.replace("password:", "moved:"));
    site.refuses(".", with_key(1), "stringData.moved was changed or moved");

    let patch = encrypt("patch.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: correct-horse}\n", "^name$");
    let mut site = Site::new(&[("kustomization.yaml", "patches: [{path: patch.yaml}]"), ("patch.yaml", &patch)]);
    let error = site.refuses(".", with_key(1), "***");
    assert!(!error.message.contains("correct-horse"), "{error}");
}
