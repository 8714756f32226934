//! The generators of an ApplicationSet. Each may also have a `template`, and all but list, matrix and
//! merge may have `values`; those two are taken out before the rest is read.

use serde_json::{Map, Value};

use crate::set::LabelSelector;

argo_struct! {
    /// Generates parameters from a literal list.
    pub struct List {
        pub elements: Vec<Value>,
        pub elements_yaml: String,
    }
}

argo_struct! {
    /// Generates parameters for each registered cluster that the selector matches.
    pub struct Clusters {
        pub selector: LabelSelector,
        /// Give one set of parameters, with all clusters under `clusters`.
        pub flat_list: bool,
    }
}

argo_struct! {
    /// Generates parameters from a repository's folders or files.
    pub struct Git {
        #[serde(rename = "repoURL")]
        pub repo_url: String,
        pub revision: String,
        pub directories: Vec<PathPattern>,
        pub files: Vec<PathPattern>,
        pub path_param_prefix: String,
        pub requeue_after_seconds: Option<u64>,
    }
}

argo_struct! {
    /// Includes or excludes the paths that match a glob.
    pub struct PathPattern {
        pub path: String,
        pub exclude: bool,
    }
}

argo_struct! {
    /// Generates every combination of its generators' parameters.
    pub struct Matrix {
        pub generators: Vec<Value>,
    }
}

argo_struct! {
    /// Overrides the parameters of its first generator with those of the others, matched by key.
    pub struct Merge {
        pub generators: Vec<Value>,
        pub merge_keys: Vec<String>,
    }
}

argo_struct! {
    /// Generates parameters for each open pull request.
    pub struct PullRequest {
        pub github: Option<Host>,
        pub gitlab: Option<Host>,
        pub gitea: Option<Host>,
        pub bitbucket: Option<Host>,
        pub bitbucket_server: Option<Host>,
        pub azuredevops: Option<Host>,
        pub filters: Vec<PullRequestFilter>,
        pub continue_on_repo_not_found_error: bool,
        pub requeue_after_seconds: Option<u64>,
    }
}

argo_struct! {
    /// Selects pull requests by regular expressions.
    pub struct PullRequestFilter {
        pub branch_match: Option<String>,
        pub target_branch_match: Option<String>,
        pub title_match: Option<String>,
    }
}

argo_struct! {
    /// Generates parameters for each repository of an organisation.
    pub struct ScmProvider {
        pub github: Option<Host>,
        pub gitlab: Option<Host>,
        pub gitea: Option<Host>,
        pub bitbucket: Option<Host>,
        pub bitbucket_server: Option<Host>,
        pub azure_dev_ops: Option<Host>,
        pub filters: Vec<RepositoryFilter>,
        /// ssh or https.
        pub clone_protocol: String,
        pub requeue_after_seconds: Option<u64>,
    }
}

argo_struct! {
    /// Selects repositories by name, label, branch and paths.
    pub struct RepositoryFilter {
        pub repository_match: Option<String>,
        pub label_match: Option<String>,
        pub branch_match: Option<String>,
        pub paths_exist: Vec<String>,
        pub paths_do_not_exist: Vec<String>,
    }
}

argo_struct! {
    /// The fields of all Git hosts, in both generators. Each host uses some.
    pub struct Host {
        pub api: String,
        pub token_ref: Option<SecretKey>,
        pub ca_ref: Option<ConfigMapKey>,
        pub insecure: bool,
        pub app_secret_name: String,
        pub owner: String,
        pub repo: String,
        pub project: String,
        pub labels: Vec<String>,
        pub pull_request_state: String,
        pub organization: String,
        pub group: String,
        pub all_branches: bool,
        pub include_subgroups: bool,
        pub include_shared_projects: Option<bool>,
        pub topic: String,
        pub exclude_archived_repos: bool,
        pub include_archived_repos: bool,
        pub basic_auth: Option<BasicAuth>,
        pub bearer_token: Option<BearerToken>,
        pub user: String,
        pub app_password_ref: Option<SecretKey>,
        pub team_project: String,
        pub access_token_ref: Option<SecretKey>,
    }
}

argo_struct! {
    /// Logs in to Bitbucket with a user name and a password.
    pub struct BasicAuth {
        pub username: String,
        pub password_ref: SecretKey,
    }
}

argo_struct! {
    /// Logs in to Bitbucket with an access token.
    pub struct BearerToken {
        pub token_ref: SecretKey,
    }
}

argo_struct! {
    /// Refers to a key of a Secret.
    pub struct SecretKey {
        pub secret_name: String,
        pub key: String,
    }
}

argo_struct! {
    /// Refers to a key of a ConfigMap.
    pub struct ConfigMapKey {
        pub config_map_name: String,
        pub key: String,
    }
}

argo_struct! {
    /// Generates parameters for each cluster that a placement object's status names.
    pub struct ClusterDecision {
        pub config_map_ref: String,
        pub name: String,
        pub label_selector: LabelSelector,
        pub requeue_after_seconds: Option<u64>,
    }
}

argo_struct! {
    /// Generates parameters by calling an HTTP service.
    pub struct Plugin {
        pub config_map_ref: Named,
        pub input: PluginInput,
        pub requeue_after_seconds: Option<u64>,
    }
}

argo_struct! {
    /// Refers to an object by its name.
    pub struct Named {
        pub name: String,
    }
}

argo_struct! {
    /// Holds the parameters that are sent to a generator plugin.
    pub struct PluginInput {
        pub parameters: Map<String, Value>,
    }
}
