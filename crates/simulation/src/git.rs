//! One branch, with a folder for each Application and a file for each object.

use std::collections::BTreeMap;

use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};
use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

pub const REPOSITORY: &str = "https://git.example/r";
const FIRST_FOLDERS: usize = 3;
const MAX_FOLDERS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Damage {
    None,
    /// As a misspelt `kind` leaves it.
    Visible,
    /// It now looks like any other YAML.
    Hidden,
}

#[derive(Clone)]
pub struct File {
    /// Its `spec` is the number of the commit that last changed it.
    pub manifest: Value,
    pub damage: Damage,
}

impl File {
    fn new(name: &str, commit: usize, random: &mut StdRng) -> Self {
        let kind = ["ConfigMap", "Deployment"].choose(random).unwrap();
        let metadata = json!({"name": name, "annotations": {names::SYNC_WAVE: random.random_range(-1..2).to_string()}});
        Self {
            manifest: json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": commit}),
            damage: Damage::None,
        }
    }

    fn hook(name: &str, random: &mut StdRng) -> Self {
        let mut file = Self::new(name, 0, random);
        let phases = ["PreSync", "Sync", "PostSync", "SyncFail", "PreSync,PostSync"].choose(random).unwrap();
        let policy = ["", ",HookSucceeded", ",HookFailed"].choose(random).unwrap();
        file.manifest["kind"] = "Job".into();
        file.manifest.set_annotation(names::HOOK, *phases);
        file.manifest.set_annotation(names::HOOK_DELETE_POLICY, format!("BeforeHookCreation{policy}"));
        file
    }

    pub fn is_hook(&self) -> bool {
        self.manifest.kind() == "Job"
    }
}

#[derive(Clone, Default)]
pub struct Folder {
    /// By the name of the object.
    pub files: BTreeMap<String, File>,
    /// It cannot be rendered at all.
    pub is_broken: bool,
    /// It is gone, so that the set deletes its Application.
    pub is_removed: bool,
}

impl Folder {
    pub fn whole(&self) -> impl Iterator<Item = (&String, &File)> {
        self.files.iter().filter(|(_, file)| file.damage == Damage::None)
    }

    /// The manifests that are to stay in the cluster.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.whole().filter(|(_, file)| !file.is_hook()).map(|(_, file)| &file.manifest)
    }

    fn mend(&mut self) {
        self.is_broken = false;
        self.files.values_mut().for_each(|file| file.damage = Damage::None);
    }
}

/// Holds the folders of each commit, by the index of their Application.
pub struct Git(pub Vec<Vec<Folder>>);

pub fn revision(commit: usize) -> String {
    format!("c{commit}")
}

/// `None` for `HEAD`.
pub fn commit_of(revision: &str) -> Option<usize> {
    revision.strip_prefix('c')?.parse().ok()
}

impl Git {
    pub fn new(random: &mut StdRng) -> Self {
        let folder = |app: usize| {
            let mut files = BTreeMap::new();
            for index in 0..random.random_range(3..7) {
                let name = format!("first-{app}-{index}");
                files.insert(
                    name.clone(),
                    if index < 4 { File::new(&name, 0, random) } else { File::hook(&name, random) },
                );
            }
            Folder { files, ..Folder::default() }
        };
        Self(vec![(0..FIRST_FOLDERS).map(folder).collect()])
    }

    pub fn head(&self) -> usize {
        self.0.len() - 1
    }

    pub fn folders(&self) -> &[Folder] {
        &self.0[self.head()]
    }

    /// A name that has been removed is never used again.
    pub fn holds(&self, name: &str) -> bool {
        self.folders().iter().any(|folder| folder.files.contains_key(name))
    }

    /// Makes a random change, and returns what it was. `damage_for` says how a folder's files may be damaged.
    pub fn commit(&mut self, random: &mut StdRng, damage_for: impl Fn(usize) -> Damage) -> String {
        let (mut next, commit) = (self.folders().to_vec(), self.0.len());
        let from = (0..next.len()).filter(|index| !next[*index].is_removed).choose(random).unwrap();
        let chosen = next[from].objects().choose(random).map(|manifest| manifest.name().to_owned());
        let to = random.random_range(0..MAX_FOLDERS.min(next.len() + 1));
        // A folder that was broken before protects nothing, as the manual says.
        let may_move = to != from && next.get(to).is_none_or(|folder| !folder.is_broken && !folder.is_removed);
        let change = match (random.random_range(0..14), chosen) {
            _ if next[from].is_broken => {
                next[from].mend();
                "mends".to_owned()
            }
            (0..3, Some(name)) => {
                next[from].files.get_mut(&name).unwrap().manifest["spec"] = commit.into();
                format!("changes {name} in")
            }
            (3..6, Some(name)) => {
                next[from].files.remove(&name);
                format!("removes {name} from")
            }
            (action @ 6..10, Some(name)) if may_move => {
                next.resize_with(next.len().max(to + 1), Folder::default);
                let mut file = next[from].files.remove(&name).unwrap();
                file.manifest["spec"] = commit.into();
                next[to].files.insert(name.clone(), file);
                // Swell must have seen the folder whole, or it counts as broken before.
                let is_seen_whole = to >= self.folders().len() || damage_for(to) != Damage::None;
                next[to].is_broken = is_seen_whole && random.random_bool(0.4);
                if action == 9 && from >= 2 {
                    next[from] = Folder { is_removed: true, ..Folder::default() };
                }
                format!(
                    "moves {name} to {to} (broken: {}, source removed: {}) from",
                    next[to].is_broken, next[from].is_removed
                )
            }
            (10 | 11, Some(name)) if damage_for(from) != Damage::None => {
                next[from].files.get_mut(&name).unwrap().damage = damage_for(from);
                format!("damages {name} in")
            }
            _ => {
                let name = format!("added-{commit}");
                next[from].mend();
                next[from].files.insert(name.clone(), File::new(&name, commit, random));
                format!("adds {name} to")
            }
        };
        self.0.push(next);
        format!("{change} folder {from}")
    }

    /// Mends everything, and changes one object in each folder, so that no Application stays at a commit that failed.
    pub fn change_all(&mut self) {
        let (mut next, commit) = (self.folders().to_vec(), self.0.len());
        for (index, folder) in next.iter_mut().enumerate().filter(|(_, folder)| !folder.is_removed) {
            let name = format!("last-{index}");
            let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "spec": commit});
            folder.mend();
            folder.files.insert(name, File { manifest, damage: Damage::None });
        }
        self.0.push(next);
    }
}
