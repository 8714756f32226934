//! Clusters: those that a selector matches, or that another controller has chosen.

use serde_json::{Value, json};
use swell_api::generators::{ClusterDecision, Clusters};
use swell_template::normalize;

use super::{Elements, Evaluation, Values, misanswered};
use crate::{Answer, Cluster, Question, Selector, params};

const LOCAL_SERVER: &str = "https://kubernetes.default.svc";

impl Evaluation<'_> {
    /// The hub itself, unless a Secret stands for it.
    fn implied_cluster(&self) -> Option<Cluster> {
        let has_secret =
            self.inputs.clusters().iter().any(|cluster| cluster.server.trim_end_matches('/') == LOCAL_SERVER);
        (!has_secret).then(|| Cluster { name: "in-cluster".into(), server: LOCAL_SERVER.into(), ..Cluster::default() })
    }

    /// A cluster that is missing from an old list must not lose its Applications.
    fn check_clusters_known(&self, place: &str) -> Result<(), String> {
        self.set.settings.stale_clusters.as_ref().map_or(Ok(()), |why| Err(format!("{place}: {why}")))
    }

    pub(super) fn clusters(&mut self, place: &str, body: &Value, values: &Values) -> Elements {
        self.check_clusters_known(place)?;
        let Clusters { selector, flat_list } = self.read(place, body)?;
        let selector = Selector::new(&selector).map_err(|problem| format!("{place}.selector.{problem}"))?;
        let implied = if selector.is_empty() { self.implied_cluster() } else { None };
        let chosen =
            self.inputs.clusters().iter().filter(|cluster| selector.matches(|key| Some(cluster.labels.get(key)?)));
        let elements = implied.iter().chain(chosen).map(|Cluster { name, server, project, labels, annotations }| {
            self.shaped(params::of(json!({
                "name": name, "nameNormalized": normalize(name), "server": server, "project": project,
                "metadata": {"labels": labels, "annotations": annotations},
            })))
        });
        let gaps = self.gaps.len();
        let elements = self.with_values(elements.collect(), values)?;
        match flat_list {
            // One Application is made from all of them, and must not lose a cluster.
            true if self.gaps.len() > gaps => Err(self.gaps.swap_remove(gaps).into()),
            true => Ok(vec![params::of(json!({"clusters": elements}))]),
            false => Ok(elements),
        }
    }

    pub(super) fn decisions(&mut self, place: &str, body: &Value) -> Elements {
        self.check_clusters_known(place)?;
        let decision: ClusterDecision = self.read(place, body)?;
        let selector =
            Selector::new(&decision.label_selector).map_err(|problem| format!("{place}.labelSelector.{problem}"))?;
        if decision.config_map_ref.is_empty() || decision.name.is_empty() == selector.is_empty() {
            return Err(format!("{place} needs a configMapRef, and either a name or a labelSelector").into());
        }
        let answer = self.ask(place, &Question::Decisions(decision))?;
        let Answer::Decisions { entries, match_key } = &*answer else { return misanswered(place) };
        let (implied, mut elements) = (self.implied_cluster(), Vec::new());
        for entry in entries {
            let Some(name) = entry.get(match_key).and_then(Value::as_str) else {
                self.gaps.push(format!("{place}: a decision has no {match_key}: check matchKey in the ConfigMap"));
                continue;
            };
            match self.inputs.clusters().iter().chain(&implied).find(|cluster| cluster.name == name) {
                Some(cluster) => {
                    let mut element = params::of(json!({"name": name, "server": cluster.server}));
                    element.extend(entry.clone());
                    elements.push(self.shaped(element));
                }
                None => {
                    self.warnings.push(format!("{place}: the decision names {name}, which is no registered cluster"))
                }
            }
        }
        Ok(elements)
    }
}
