//! Reads `globalProjects` of `argocd-cm`.

use serde::Deserialize;
use swell_api::set::LabelSelector;
use swell_manifest::yaml;

use crate::Selector;

/// What is wrong with the text of `globalProjects`. Entries count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GlobalProjectsError {
    #[error("it is not a list of entries with a projectName and a labelSelector")]
    Shape,
    #[error("{0} is not a known field")]
    UnknownField(String),
    #[error("entry {0} has no projectName")]
    Unnamed(usize),
    #[error("an expression of entry {0} is not In or NotIn with values, nor Exists or DoesNotExist without")]
    Selector(usize),
}

/// Each global project's name, and the projects that it applies to.
pub(crate) struct GlobalProjects(pub Vec<(String, Selector)>);

impl GlobalProjects {
    pub fn parse(text: &str) -> Result<Self, GlobalProjectsError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Entry {
            project_name: String,
            label_selector: LabelSelector,
        }
        let value = yaml::read_one(text.as_bytes()).map_err(|_| GlobalProjectsError::Shape)?;
        if value.is_null() {
            return Ok(Self(Vec::new()));
        }
        let (entries, unknown) = swell_api::read::<Vec<Entry>>("", &value).map_err(|_| GlobalProjectsError::Shape)?;
        // A misspelt selector would match every project, and add the global project's permissions to each.
        if let Some(field) = unknown.first() {
            return Err(GlobalProjectsError::UnknownField(field.rsplit('.').next().unwrap_or(field).to_owned()));
        }
        let read = |(entry, number): (Entry, usize)| match Selector::of(&entry.label_selector) {
            _ if entry.project_name.is_empty() => Err(GlobalProjectsError::Unnamed(number)),
            Some(selector) => Ok((entry.project_name, selector)),
            None => Err(GlobalProjectsError::Selector(number)),
        };
        entries.into_iter().zip(1..).map(read).collect::<Result<_, _>>().map(Self)
    }
}
