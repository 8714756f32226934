//! Each test has a chart: a function that draws new values with every call.

use base64::{Engine, engine::general_purpose::STANDARD};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};
use swell_api::names::{DATA_REVISION, ROLLED_FOR};
use swell_manifest::{Digest, Object, ObjectKey};

use super::*;

const ALPHANUMERIC: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

fn draw(random: &mut StdRng, alphabet: &str, length: usize) -> String {
    (0..length).map(|_| char::from(alphabet.as_bytes()[random.random_range(0..alphabet.len())])).collect()
}

fn word() -> String {
    draw(&mut StdRng::seed_from_u64(rand::random()), ALPHANUMERIC, 16)
}

fn object(kind: &str, name: &str, field: &str, content: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: content})
}

fn secret(name: &str, entries: &[(&str, &str)]) -> Value {
    object("Secret", name, "data", entries.iter().map(|(key, text)| (*key, STANDARD.encode(text))).collect())
}

fn text_at(object: &Value, pointer: &str) -> String {
    String::from_utf8(STANDARD.decode(object.str_at(pointer)).unwrap()).unwrap()
}

/// One render of a chart, with what a second one has shown.
struct Render {
    manifests: Vec<Value>,
    varying: Vec<Varying>,
}

impl Render {
    fn of(mut chart: impl FnMut() -> Vec<Value>) -> Self {
        let manifests = chart();
        Self { varying: find(&manifests, &chart()), manifests }
    }

    /// The manifests that would be applied over `live`.
    fn try_over(&self, live: &[Value], regenerate: &Regenerate) -> Result<(Vec<Value>, Outcome), Error> {
        let keys: Vec<_> = self.manifests.iter().map(ObjectKey::of).collect();
        let subjects: Vec<_> = (keys.iter().zip(&self.manifests))
            .map(|(key, manifest)| Subject {
                key,
                manifest,
                fields: self.varying.iter().find(|one| one.object == *key).map_or(&[], |one| &one.generated),
                live: Some(live.iter().find(|live| ObjectKey::of(live) == *key).unwrap_or(&Value::Null)),
                is_hook: false,
                is_confidential: key.name == "confidential",
            })
            .collect();
        let keep_ignored = |key: &ObjectKey, manifest: &mut Value, live: &Value| {
            if key.name == "ignored" {
                manifest["data"] = live["data"].clone();
            }
        };
        let revision = Digest::of_json(&json!(self.manifests)).to_string();
        let outcome = settle(&subjects, &Request { regenerate, revision: &revision, keep_ignored: &keep_ignored })?;
        let mut manifests = self.manifests.clone();
        outcome.apply(&mut manifests);
        Ok((manifests, outcome))
    }

    #[track_caller]
    fn over(&self, live: &[Value]) -> Vec<Value> {
        let (manifests, outcome) = self.try_over(live, &Regenerate::Nothing).unwrap();
        assert_eq!((outcome.conflicts, outcome.disagreements), (vec![], vec![]));
        manifests
    }

    /// The pointers of the one conflict, the changed field's first.
    #[track_caller]
    fn conflict_over(&self, live: &[Value]) -> Vec<String> {
        let conflicts = self.try_over(live, &Regenerate::Nothing).unwrap().1.conflicts;
        let [Conflict { changed, tied }] = &conflicts[..] else { panic!("{conflicts:?}") };
        [changed].into_iter().chain(tied).map(Place::selector).collect()
    }
}

#[test]
fn no_generator_is_rotated_by_chance_and_none_hides_a_change() {
    let ascii: String = (' '..='~').collect();
    let base64 = |random: &mut StdRng, bytes| {
        STANDARD.encode(
            draw(random, &ascii, bytes).bytes().map(|byte| byte.wrapping_mul(random.random())).collect::<Vec<_>>(),
        )
    };
    let hex = |random: &mut StdRng, length| draw(random, "0123456789abcdef", length);
    let generators: [&dyn Fn(&mut StdRng) -> String; 9] = [
        &|random| draw(random, ALPHANUMERIC, 10),
        &|random| draw(random, "0123456789", 8),
        &|random| random.random_range(1..100_000_000).to_string(),
        &|random| draw(random, &ascii, 20),
        &|random| base64(random, 24),
        &|random| base64(random, 32),
        &|random| STANDARD.encode(draw(random, ALPHANUMERIC, 16)),
        &|random| [8, 4, 4, 4, 12].map(|length| hex(random, length)).join("-"),
        &|random| {
            format!("20{}-01-02 03:04:05.{} +0000 UTC m=+0.01", random.random_range(10..99), random.random::<u32>())
        },
    ];
    let templates =
        ["<>", "level=LEVEL token=<>", "postgres://app:<>@host-LEVEL:5432/db", "a: <>\nlevel: LEVEL\nb: <>\n"];
    for (index, generator) in generators.iter().enumerate() {
        for (template, seed) in templates.iter().flat_map(|template| (0..150).map(move |seed| (template, seed))) {
            let mut random = StdRng::seed_from_u64(seed);
            let mut chart = |level| {
                let parts = template.replace("LEVEL", level);
                let text =
                    parts.split("<>").map(str::to_owned).reduce(|text, part| text + &generator(&mut random) + &part);
                vec![secret("s", &[("key", &text.unwrap())])]
            };
            let live = chart("info");
            let same = Render::of(|| chart("info"));
            assert_eq!(same.over(&live), live, "generator {index}, seed {seed}, {template:?}: {:?}", same.varying);
            let changed = Render::of(|| chart("warn"));
            let expected = if template.contains("LEVEL") { &changed.manifests } else { &live };
            assert_eq!(&changed.over(&live), expected, "generator {index}, seed {seed}, {template:?}");
        }
    }
}

#[test]
fn text_that_leaves_or_arrives_beside_a_value_is_a_change() {
    for (before, after) in
        [("token=<> debug", "token=<>"), ("token=<>", "token=<> debug"), ("https://a/<>/v1", "https://a/<>")]
    {
        let chart = |template: &str| vec![secret("s", &[("key", &template.replace("<>", &word()))])];
        let render = Render::of(|| chart(after));
        assert_eq!(render.over(&chart(before)), render.manifests, "{before} to {after}");
    }
}

#[test]
fn a_value_that_is_all_generated_keeps_whatever_is_live_and_a_new_key_is_drawn() {
    let render = Render::of(|| vec![secret("s", &[("password", &word()), ("empty", &word()), ("new", &word())])]);
    let applied = render.over(&[secret("s", &[("password", "set by hand!"), ("empty", "")])]);
    assert_eq!(text_at(&applied[0], "/data/password"), "set by hand!");
    for key in ["empty", "new"] {
        assert_eq!(applied[0]["data"][key], render.manifests[0]["data"][key]);
    }
}

#[test]
fn a_value_in_a_list_is_found_after_the_items_have_moved() {
    let pod = |env: Value, args: Value| vec![object("Pod", "p", "spec", json!({"env": env, "args": args}))];
    let live = pod(json!([{"name": "TOKEN", "value": "old-token"}]), json!(["--key", "oldkey0123456789"]));
    let env = || json!([{"name": "NEW", "value": "1"}, {"name": "TOKEN", "value": word()}]);
    let applied = Render::of(|| pod(env(), json!(["-v", "--key", word(), "--quiet"]))).over(&live);
    assert_eq!(applied[0]["spec"]["env"][1]["value"], "old-token");
    assert_eq!(applied[0]["spec"]["args"], json!(["-v", "--key", "oldkey0123456789", "--quiet"]));
}

fn database(name: &str, host: Option<&str>) -> Vec<Value> {
    let password = word();
    let url = host.map(|host| object("ConfigMap", "c", "data", json!({"url": format!("db://app:{password}@{host}")})));
    [secret(name, &[("password", &password), ("other", &word())])].into_iter().chain(url).collect()
}

#[test]
fn a_new_field_gets_the_kept_value_that_it_repeats() {
    let live = database("s", None);
    let applied = Render::of(|| database("s", Some("one"))).over(&live);
    assert_eq!(applied[0], live[0]);
    assert_eq!(applied[1]["data"]["url"], format!("db://app:{}@one", text_at(&live[0], "/data/password")));

    let confidential = Render::of(|| database("confidential", Some("one")));
    assert_eq!(confidential.conflict_over(&database("confidential", None))[0], "ConfigMap/c/data/url");
}

#[test]
fn a_change_that_would_split_a_pair_needs_approval_which_covers_only_that_pair() {
    let (live, render) = (database("s", Some("one")), Render::of(|| database("s", Some("two"))));
    assert_eq!(render.conflict_over(&live), ["ConfigMap/c/data/url", "Secret/s/data/password"]);

    let (applied, outcome) = render.try_over(&live, &Regenerate::parse("ConfigMap/c/data/url")).unwrap();
    assert_eq!(outcome.conflicts, []);
    assert_eq!(
        (&applied[1], &applied[0]["data"]["password"]),
        (&render.manifests[1], &render.manifests[0]["data"]["password"])
    );
    assert_eq!(applied[0]["data"]["other"], live[0]["data"]["other"]);

    // The sync stopped after the ConfigMap, and the next one has no approval.
    let halfway = [live[0].clone(), applied[1].clone()];
    let (next, outcome) = render.try_over(&halfway, &Regenerate::Nothing).unwrap();
    assert_eq!((&next[..], outcome.disagreements.len()), (&halfway[..], 1));
    assert_eq!(render.try_over(&live, &Regenerate::All).unwrap().0, render.manifests);
    for selector in ["Secret", "Secret/other", "Secret/s/data/pass"] {
        let refusal = render.try_over(&live, &Regenerate::parse(selector)).err();
        assert_eq!(refusal, Some(Error::NothingSelected(selector.into())));
    }
}

#[test]
fn live_values_that_disagree_are_kept_and_reported() {
    let live = [database("s", None).remove(0), database("s", Some("one")).remove(1)];
    let (applied, outcome) = Render::of(|| database("s", Some("one"))).try_over(&live, &Regenerate::Nothing).unwrap();
    assert_eq!((&applied[..], outcome.disagreements.len()), (&live[..], 1));
}

#[test]
fn an_ignored_field_is_kept_whatever_it_holds() {
    let live = [secret("ignored", &[("key", "what an operator wrote")])];
    assert_eq!(Render::of(|| vec![secret("ignored", &[("key", &format!("token={}", word()))])]).over(&live), live);
}

/// A certificate for `host` that expires in 2040, with its key and an authority of the same name.
fn certificates(host: &str) -> Vec<Value> {
    let (authority_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let bundle = STANDARD.encode(authority.self_signed(&authority_key).unwrap().pem());
    let mut leaf = CertificateParams::new([host.to_owned()]).unwrap();
    leaf.not_after = rcgen::date_time_ymd(2040, 1, 1);
    let certificate = leaf.signed_by(&key, &Issuer::new(authority, authority_key)).unwrap().pem();
    vec![
        secret("tls", &[("tls.crt", &certificate), ("password", &word())]),
        secret("key", &[("config", &format!("key: {}\nlevel: info", json!(key.serialize_pem())))]),
        object("Webhook", "w", "webhooks", json!([{"name": "a", "caBundle": bundle}])),
    ]
}

#[test]
fn a_certificate_stays_with_its_key_and_its_authority() {
    let live = certificates("one");
    let (applied, outcome) = Render::of(|| certificates("one")).try_over(&live, &Regenerate::Nothing).unwrap();
    assert_eq!(applied, live);
    let expiries: Vec<_> =
        outcome.expiries.iter().map(|one| format!("{} {}", one.place.selector(), one.not_after)).collect();
    assert_eq!(expiries, ["Secret/tls/data/tls.crt 2040-01-01T00:00:00Z"]);

    let all = ["Secret/tls/data/tls.crt", "Secret/key/data/config", "Webhook/w/webhooks/0/caBundle"];
    assert_eq!(Render::of(|| certificates("two")).conflict_over(&live), all);
    // Nothing live holds the authority any more.
    assert_eq!(Render::of(|| certificates("one")).conflict_over(&live[..2])[0], all[2]);
}

#[test]
fn what_only_looks_generated_follows_each_render() {
    let mut order = ["a", "b", "c"];
    let render = Render::of(|| {
        order.rotate_left(1);
        let name = format!("job-{}", word());
        let env: Vec<_> = order.iter().map(|name| json!({"name": name, "value": name})).collect();
        let hash = bcrypt::hash("given in the values", 4).unwrap();
        let spec = json!({"env": env, "hash": format!("admin:{hash}"), "keys": order.join(","), "next": name, "token": word()});
        vec![object("Pod", "p", "spec", spec), object("Job", &name, "spec", json!({}))]
    });
    let mut others = render.varying[0].others.clone();
    others.sort();
    assert_eq!(others, ["/spec/env", "/spec/hash", "/spec/keys", "/spec/next"]);
    assert_eq!(Vec::from_iter(render.varying[0].generated.iter().map(|field| &field.pointer)), ["/spec/token"]);
    assert_eq!(render.varying[1].others, ["/metadata/name"]);
}

#[test]
fn the_hash_of_a_generated_password_belongs_with_it() {
    let chart = |user: &str| {
        let password = word();
        vec![secret(
            "s",
            &[("htpasswd", &format!("{user}:{}", bcrypt::hash(&password, 4).unwrap())), ("password", &password)],
        )]
    };
    let live = chart("operator");
    assert_eq!(Render::of(|| chart("operator")).over(&live), live);
    assert_eq!(
        Render::of(|| chart("somebody")).conflict_over(&live),
        ["Secret/s/data/htpasswd", "Secret/s/data/password"]
    );
}

#[test]
fn the_hash_of_a_given_password_stays_until_the_password_changes() {
    let chart = |password: &str| {
        let line = format!("operator:{}", bcrypt::hash(password, 4).unwrap());
        vec![secret("registry", &[("htpasswd", &line)]), secret("client", &[("PASSWORD", password)])]
    };
    let live = chart("one");
    assert_eq!(Render::of(|| chart("one")).over(&live), live);
    let changed = Render::of(|| chart("two"));
    assert_eq!(changed.over(&live), changed.manifests);
}

#[test]
fn pods_roll_once_for_each_change_to_a_secret_even_if_the_sync_stops_halfway() {
    const CHECKSUM: &str = "/spec/template/metadata/annotations/checksum";
    let chart = |level: &str| {
        let secret = secret("s", &[("password", &word()), ("level", level)]);
        let template = json!({"metadata": {"annotations": {"checksum": Digest::of_json(&secret).to_string()}}});
        vec![secret, object("Deployment", "web", "spec", json!({"template": template}))]
    };
    let taken_over = chart("info");
    assert_eq!(Render::of(|| chart("info")).over(&taken_over), taken_over);

    let changed = Render::of(|| chart("warn")).over(&taken_over);
    assert_eq!(changed[0]["data"]["password"], taken_over[0]["data"]["password"]);
    assert_ne!(changed[1].at(CHECKSUM), taken_over[1].at(CHECKSUM));
    assert!(changed[0].annotation(DATA_REVISION).is_some() && changed[1].annotation(ROLLED_FOR).is_some());
    assert_eq!(Render::of(|| chart("warn")).over(&changed), changed);

    let resumed = Render::of(|| chart("warn")).over(&[changed[0].clone(), taken_over[1].clone()]);
    assert_eq!(resumed[0], changed[0]);
    assert_ne!(resumed[1].at(CHECKSUM), taken_over[1].at(CHECKSUM));
}

#[test]
fn too_many_values_are_an_error_and_not_a_rotation() {
    let chart =
        || vec![object("ConfigMap", "c", "data", (0..=MAX_HOLES).map(|key| (key.to_string(), word())).collect())];
    assert_eq!(Render::of(chart).try_over(&[], &Regenerate::Nothing).err(), Some(Error::TooManyValues(MAX_HOLES + 1)));
}
