//! Rules about Applications that know of one another. The hub and the shards must agree on them.

/// The project of ClusterProfiles, which belong to no tenant.
const CLUSTER_PROFILES: &str = "profiles";

/// An Application that names no project is in `default`.
pub fn project_or_default(project: &str) -> &str {
    if project.is_empty() { "default" } else { project }
}

/// Whether the readers of the project `own` may learn the names of the Applications in `theirs`.
pub fn may_name(theirs: &str, own: &str) -> bool {
    let [theirs, own] = [theirs, own].map(project_or_default);
    let is_compiled = |project: &str| project.starts_with("flux.") || project.starts_with("profiles.");
    theirs == own
        || (theirs == CLUSTER_PROFILES && is_compiled(own))
        || (own == CLUSTER_PROFILES && is_compiled(theirs))
}

/// How a message refers to an Application. Without `may_name`, it hides the name.
pub fn mention(name: &str, may_name: bool) -> String {
    if may_name { format!("application {name}") } else { "an application of another project".into() }
}

/// Whether an object of this kind is a child of the Application that deploys it.
pub fn is_child(group: &str, kind: &str) -> bool {
    group == "argoproj.io" && matches!(kind, "Application" | "ApplicationSet")
}

/// Whether `theirs` is at another commit of a branch whose commit `own` knows. Both give branches with their commits.
pub fn is_at_another_commit<'a>(
    mut theirs: impl Iterator<Item = (&'a String, &'a String)>,
    own: impl Iterator<Item = (&'a String, &'a String)> + Clone,
) -> bool {
    theirs.any(|(branch, commit)| own.clone().any(|own| own.0 == branch && !own.1.is_empty() && own.1 != commit))
}
