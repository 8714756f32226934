//! A ClusterProfile or a Profile: which clusters it means, and how it stands to others.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_api::foreign::{CLUSTER_PROFILE, CLUSTER_SUMMARY, Kind, PROFILE};
use swell_manifest::{Digest, Object};

use super::{
    clusters::{Cluster, selector},
    fields::{ADD_ONS, TARGETS},
};
use crate::{
    Filter, Objects, Pass, Stop, fields,
    json::{or, remove, words},
    pass::Result,
    unit::{CLUSTER_PROFILE_NAME, PROFILE_NAME},
};

/// On a summary: the [`Profile::digest`] that it is its cluster's turn to get.
pub const TURN: &str = "swell.cd/spec-digest";

/// Wraps a ClusterProfile or a Profile.
#[derive(Clone)]
pub struct Profile(pub Arc<Value>);

/// All of one kind and namespace, among which `dependsOn` counts.
pub struct Siblings(Vec<Profile>);

impl Siblings {
    pub fn load(pass: &Pass, kind: Kind, namespace: &str) -> Result<Self> {
        let all = pass.list(Objects::of(kind), Filter::Specs)?.into_iter();
        Ok(Self(all.filter(|profile| profile.namespace() == namespace).map(Profile).collect()))
    }

    pub fn get(&self, name: &str) -> Option<&Profile> {
        self.0.iter().find(|profile| profile.name() == name)
    }

    /// Those that need it, directly or not.
    pub fn above(&self, profile: &Profile) -> Vec<&Profile> {
        let (mut found, mut open) = (Vec::<&Profile>::new(), vec![profile.name()]);
        while let Some(name) = open.pop() {
            for other in self.0.iter().filter(|other| other.needs(name)) {
                if found.iter().all(|known| known.name() != other.name()) {
                    found.push(other);
                    open.push(other.name());
                }
            }
        }
        found
    }

    /// Those that name it, but none in a circle with it: they would wait for each other.
    pub fn dependents(&self, profile: &Profile) -> Vec<&Profile> {
        let is_circular = |other: &Profile| self.above(other).iter().any(|above| above.name() == profile.name());
        self.0.iter().filter(|other| other.needs(profile.name()) && !is_circular(other)).collect()
    }

    /// Whether it, or any that needs it, chooses the cluster. One that is being deleted chooses none.
    pub fn reaches(&self, profile: &Profile, cluster: &Cluster) -> bool {
        self.above(profile)
            .into_iter()
            .chain([profile])
            .any(|one| !one.0.is_deleting() && one.chooser().is_ok_and(|chooses| chooses(cluster)))
    }

    pub fn check(&self, profile: &Profile) -> Result {
        let spec = profile.spec();
        fields::check(spec, &[TARGETS, ADD_ONS])?;
        profile.chooser().map(drop)?;
        profile.most_at_once(1)?;
        let above = self.above(profile);
        match above.iter().find(|other| profile.needs(other.name())) {
            Some(other) => Err(Stop::invalid(format!(
                "spec.dependsOn: {} and {} need each other: remove one of the links",
                profile.name(),
                other.name()
            ))),
            None => Ok(()),
        }
    }
}

impl Profile {
    pub fn kind(&self) -> Kind {
        if self.0.namespace().is_empty() { CLUSTER_PROFILE } else { PROFILE }
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    pub fn mode(&self) -> &str {
        or(self.spec().str_at("/syncMode"), "Continuous")
    }

    pub fn needs(&self, name: &str) -> bool {
        words(self.spec().list_at("/dependsOn")).any(|needed| needed == name)
    }

    /// The label of its summaries that holds its name.
    pub fn label(&self) -> &'static str {
        if self.kind() == PROFILE { PROFILE_NAME } else { CLUSTER_PROFILE_NAME }
    }

    pub fn sees(&self, namespace: &str) -> bool {
        ["", namespace].contains(&self.0.namespace())
    }

    pub fn chooser(&self) -> Result<impl Fn(&Cluster) -> bool> {
        let selector = selector(&self.spec()["clusterSelector"], "spec.clusterSelector")?;
        Ok(move |cluster: &Cluster| {
            let names = |reference: &Value| {
                or(reference.kind(), "Cluster") == cluster.object.kind()
                    && or(reference.str_at("/namespace"), self.0.namespace()) == cluster.namespace()
                    && reference["name"] == cluster.name()
            };
            self.sees(cluster.namespace())
                && (cluster.matches(&selector) || self.spec().list_at("/clusterRefs").iter().any(names))
        })
    }

    /// `maxUpdate`, for this many clusters.
    pub fn most_at_once(&self, clusters: usize) -> Result<usize> {
        let percent = |text: &str| Some(text.strip_suffix('%')?.parse::<usize>().ok()?.min(100));
        let most = match &self.spec()["maxUpdate"] {
            Value::Null => Some(0),
            Value::String(text) => percent(text).map(|share| (clusters * share).div_ceil(100)).or(text.parse().ok()),
            number => number.as_u64().and_then(|number| number.try_into().ok()),
        };
        let most = most.ok_or_else(|| Stop::invalid("spec.maxUpdate must be a number, or a share such as 30%"))?;
        Ok(if most == 0 { usize::MAX } else { most })
    }

    /// Of what it deploys, not of where. In base64, as a feature's `hash` must be.
    pub fn digest(&self) -> String {
        let mut spec = self.spec().clone();
        ["clusterSelector", "clusterRefs", "maxUpdate"].iter().for_each(|field| remove(&mut spec, field));
        STANDARD.encode(&Digest::of_json(&spec).0[..12])
    }

    /// `kind` is a `clusterType`.
    pub fn summary_name(&self, kind: &str, cluster: &str) -> String {
        let prefix = if self.kind() == PROFILE { "p--" } else { "" };
        format!("{prefix}{}-{}-{cluster}", self.name(), kind.to_lowercase())
    }

    /// Its summary for the cluster that another summary is about.
    pub fn summary_beside(&self, pass: &Pass, other: &Value) -> Result<Option<Arc<Value>>> {
        let name = self.summary_name(other.str_at("/spec/clusterType"), other.str_at("/spec/clusterName"));
        let found = pass.get(CLUSTER_SUMMARY, other.namespace(), &name)?;
        Ok(found.filter(|summary| summary.label(self.label()) == Some(self.name())))
    }

    pub fn summaries(&self, pass: &Pass) -> Result<Vec<Arc<Value>>> {
        let mut all = pass.list(Objects::of(CLUSTER_SUMMARY), Filter::Label(self.label(), self.name().into()))?;
        all.retain(|summary| self.sees(summary.namespace()));
        Ok(all)
    }
}

pub const FEATURES: [(&str, &str); 3] =
    [("Resources", "/policyRefs"), ("Helm", "/helmCharts"), ("Kustomize", "/kustomizationRefs")];

/// Whether all that a summary's spec asks for is on its cluster. A OneTime summary stays so.
pub fn is_provisioned(summary: &Value) -> bool {
    let (spec, features) = (&summary["spec"]["clusterProfileSpec"], summary.list_at("/status/featureSummaries"));
    let is_current =
        |feature: &Value| spec["syncMode"] == "OneTime" || feature["hash"].as_str() == summary.annotation(TURN);
    let has_none = FEATURES.iter().all(|(_, field)| spec.list_at(field).is_empty());
    !summary.is_deleting()
        && (!features.is_empty() || (has_none && summary["status"]["dependencies"] == DEPLOYED))
        && features.iter().all(|feature| feature["status"] == "Provisioned" && is_current(feature))
}

/// A summary's `status.dependencies` when it waits for none.
pub const DEPLOYED: &str = "All dependencies deployed";
