//! A model of one branch with a folder for each Application, and a file for each object.

use std::collections::BTreeMap;

use rand::{RngExt, rngs::StdRng, seq::IteratorRandom};
use serde_json::Value;

use crate::{
    fixtures::manifest,
    gate::{DamagedFile, FileMemory},
};

const MAX_APPLICATIONS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Damage {
    None,
    /// As a misspelt `kind` leaves it.
    Visible,
    /// It now looks like any other YAML.
    Hidden,
}

#[derive(Clone, Copy)]
pub struct File {
    pub value: usize,
    pub damage: Damage,
}

#[derive(Clone, Default)]
pub struct Folder {
    /// By the name of the object.
    pub files: BTreeMap<String, File>,
    /// It cannot be rendered at all.
    pub is_broken: bool,
}

impl Folder {
    fn whole(&self) -> impl Iterator<Item = (&String, &File)> {
        self.files.iter().filter(|(_, file)| file.damage == Damage::None)
    }

    pub fn manifests(&self) -> Vec<Value> {
        let object = |(name, file): (&String, &File)| {
            let mut object = manifest("ConfigMap", name, 0);
            object["spec"] = file.value.into();
            object
        };
        self.whole().map(object).collect()
    }

    pub fn gave_objects(&self) -> Vec<u64> {
        self.whole().map(|(name, _)| FileMemory::digest(name)).collect()
    }

    pub fn passed_over(&self) -> Vec<DamagedFile> {
        let damaged = self.files.iter().filter(|(_, file)| file.damage != Damage::None);
        let problem = |file: &File| if file.damage == Damage::Visible { "has no kind" } else { "" };
        damaged.map(|(name, file)| DamagedFile { path: name.clone(), problem: problem(file).into() }).collect()
    }
}

/// The folders, by the index of their Application.
pub type Commit = Vec<Folder>;

pub struct Git {
    pub commits: Vec<Commit>,
}

impl Git {
    pub fn new() -> Self {
        let folder = |app: usize| {
            let files = (0..3).map(|index| (format!("first-{app}-{index}"), File { value: 0, damage: Damage::None }));
            Folder { files: files.collect(), is_broken: false }
        };
        Self { commits: vec![(0..2).map(folder).collect()] }
    }

    pub fn head(&self) -> usize {
        self.commits.len() - 1
    }

    /// A name that has been removed is never used again.
    pub fn holds(&self, name: &str) -> bool {
        self.commits[self.head()].iter().any(|folder| folder.files.contains_key(name))
    }

    /// `is_deployed` tells whether an Application has deployed its folder. Only a file that gave a deployed object is damaged.
    pub fn commit(&mut self, random: &mut StdRng, is_deployed: impl Fn(usize) -> bool) {
        let (mut next, value) = (self.commits[self.head()].clone(), self.commits.len());
        let from = random.random_range(0..next.len());
        let fresh = File { value, damage: Damage::None };
        let name = next[from].whole().map(|(name, _)| name.clone()).choose(random).filter(|_| !next[from].is_broken);
        match (random.random_range(0..13), name) {
            (0, Some(name)) => drop(next[from].files.insert(name, fresh)),
            (1 | 10 | 11, Some(name)) => drop(next[from].files.remove(&name)),
            (2..5, Some(name)) => {
                let to = random.random_range(0..MAX_APPLICATIONS.min(next.len() + 1));
                next.resize_with(next.len().max(to + 1), Folder::default);
                // One that was broken before protects nothing, as the manual says.
                if !next[to].is_broken && to != from {
                    next[from].files.remove(&name);
                    next[to].files.insert(name, fresh);
                    next[to].is_broken = random.random_bool(0.3);
                }
            }
            (5..8, Some(name)) if is_deployed(from) => {
                let damage = if random.random_bool(0.5) { Damage::Visible } else { Damage::Hidden };
                next[from].files.insert(name, File { value, damage });
            }
            (8 | 9, _) => mend(&mut next[from]),
            _ => drop(next[from].files.insert(format!("added-{value}"), fresh)),
        }
        self.commits.push(next);
    }

    pub fn mend_all(&mut self) {
        let mut next = self.commits[self.head()].clone();
        next.iter_mut().for_each(mend);
        self.commits.push(next);
    }
}

fn mend(folder: &mut Folder) {
    folder.is_broken = false;
    folder.files.values_mut().for_each(|file| file.damage = Damage::None);
}
