use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{inputs::Release, names};
use swell_manifest::{Object, ObjectKey};

use super::*;

fn object(name: &str, hook: Option<&str>) -> Value {
    let annotations = hook.map(|events| json!({names::HELM_HOOK: events}));
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": annotations}})
}

fn render(release: &Release) -> Vec<Value> {
    let manifests = vec![
        object("from-crds", None),
        object("plain", None),
        object("setup", Some("post-install")),
        object("probe", Some("test")),
    ];
    let metadata = json!({"name": "shop", "version": "1.0.0", "appVersion": 2.5});
    let chart = Chart { metadata: &metadata, values: &Value::Null, crds: &[ObjectKey::of(&manifests[0])] };
    as_release(manifests, chart, "web", "prod", release).unwrap()
}

fn marker(replicas: u32) -> Marker {
    let release = Release { values: json!({"replicas": replicas}), history: 2, ..Release::default() };
    Marker::read(render(&release).last().unwrap(), "app").unwrap()
}

#[derive(Clone, Default)]
struct Storage(Vec<Value>);

impl Storage {
    fn history(&self) -> History {
        History::new("web", self.0.clone())
    }

    fn changes(&self, marker: &Marker) -> Vec<Change> {
        self.history().deploy(marker, false, Timestamp::UNIX_EPOCH).unwrap()
    }

    fn make(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            let (Change::Create(secret) | Change::Replace(secret) | Change::Delete(secret)) = &change;
            self.0.retain(|other| other.name() != secret.name());
            self.0.extend((!matches!(change, Change::Delete(_))).then(|| secret.clone()));
        }
    }

    fn statuses(&self) -> Vec<String> {
        records(&self.0).iter().map(|record| format!("{} {}", record.version, record.status)).collect()
    }
}

#[test]
fn only_the_releases_own_objects_are_stamped_and_recorded() {
    let manifests = render(&Release::default());
    let listed: Vec<_> = manifests.iter().map(|one| (one.name(), one.annotation(RELEASE_NAME))).collect();
    assert_eq!(listed, [("from-crds", None), ("plain", Some("web")), ("setup", None), ("swell.release.v1.web", None)]);
    assert_eq!(manifests[0].annotation(names::SYNC_OPTIONS), Some("Prune=false,Delete=false"));
    assert_eq!(render(&Release { disable_hooks: true, ..Release::default() }).len(), 3);

    let mut storage = Storage::default();
    storage.make(storage.changes(&marker(1)));
    let record = &records(&storage.0)[0];
    assert_eq!((record.chart.as_str(), record.app_version.as_str(), record.is_ours), ("shop", "2.5", true));
    assert_eq!(record.objects, ["prod_plain__ConfigMap"]);
}

#[test]
fn a_crash_after_any_change_still_makes_exactly_one_revision() {
    let mut before = Storage::default();
    before.make(before.changes(&marker(1)));
    before.make(before.changes(&marker(2)));
    for made in 0..=3 {
        let mut storage = before.clone();
        storage.make(storage.changes(&marker(3)).into_iter().take(made));
        storage.make(storage.changes(&marker(3)));
        assert_eq!(storage.statuses(), ["3 deployed", "2 superseded"]);
        assert_eq!(storage.changes(&marker(3)), []);
    }
}

#[test]
fn other_values_or_another_owner_are_an_upgrade() {
    let mut storage = Storage::default();
    assert_eq!(storage.history().event(&marker(1), false), Some(Event::Install));
    storage.make(storage.changes(&marker(1)));
    assert_eq!(storage.history().event(&marker(1), false), None);
    assert_eq!(storage.history().event(&marker(2), false), Some(Event::Upgrade));

    let release = Release { values: json!({"replicas": 1}), history: 2, ..Release::default() };
    let taken = Marker::read(render(&release).last().unwrap(), "another").unwrap();
    assert_eq!(storage.history().event(&taken, false), Some(Event::Upgrade));
}

#[test]
fn a_marker_cannot_name_another_release_or_widen_the_selector() {
    let mut forged = render(&Release::default()).pop().unwrap();
    for name in ["swell.release.v1.other", "swell.release.v1.web,owner"] {
        forged["metadata"]["name"] = name.into();
        assert!(Marker::read(&forged, "app").is_err_and(|error| error.to_string().contains("rename it")));
    }
    assert_eq!(marker::release_of(&ObjectKey::of(&forged)), None);

    let labels = json!({"owner": "helm", "name": "web", "version": "1", "status": "deployed"});
    let storage = Storage(vec![json!({"type": "Opaque", "metadata": {"name": "password", "labels": labels}})]);
    assert!(matches!(storage.changes(&marker(1))[..], [Change::Create(_)]));
}
