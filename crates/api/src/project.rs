//! An AppProject's spec.

use crate::Destination;

argo_struct! {
    /// What a group of Applications may deploy, from where, and to where.
    pub struct ProjectSpec {
        pub description: String,
        pub source_repos: Vec<String>,
        pub source_namespaces: Vec<String>,
        pub destinations: Vec<Destination>,
        pub cluster_resource_whitelist: Vec<KindPattern>,
        pub cluster_resource_blacklist: Vec<KindPattern>,
        /// Absent allows every kind; an empty list allows none.
        pub namespace_resource_whitelist: Option<Vec<KindPattern>>,
        pub namespace_resource_blacklist: Vec<KindPattern>,
        pub orphaned_resources: Option<OrphanMonitor>,
        pub sync_windows: Vec<SyncWindow>,
        pub roles: Vec<ProjectRole>,
        pub permit_only_project_scoped_clusters: bool,
        pub destination_service_accounts: Vec<DestinationServiceAccount>,
        /// The keys of which one must have signed each Git source. `sourceIntegrity.git` replaces them.
        pub signature_keys: Vec<SignatureKey>,
        pub source_integrity: Option<SourceIntegrity>,
    }
}

argo_struct! {
    /// Matches objects by group, kind and optionally name. Each is a glob.
    pub struct KindPattern {
        pub group: String,
        pub kind: String,
    }
    omitted_when_empty {
        /// Empty matches every name.
        pub name: String,
    }
}

argo_struct! {
    /// Configures the reports of objects that no Application tracks.
    pub struct OrphanMonitor {
        pub warn: Option<bool>,
        pub ignore: Vec<KindPattern>,
    }
}

argo_struct! {
    /// Allows or denies syncs on a schedule.
    pub struct SyncWindow {
        /// `allow` or `deny`.
        pub kind: String,
        /// When it opens, in five-field cron.
        pub schedule: String,
        pub duration: String,
        pub time_zone: String,
        pub applications: Vec<String>,
        pub namespaces: Vec<String>,
        pub clusters: Vec<String>,
        pub and_operator: bool,
        pub manual_sync: bool,
        pub sync_overrun: bool,
        pub description: String,
    }
}

argo_struct! {
    /// Grants permissions on the project's objects to groups and tokens.
    pub struct ProjectRole {
        pub name: String,
        pub description: String,
        pub policies: Vec<String>,
        pub groups: Vec<String>,
        pub jwt_tokens: Vec<JwtToken>,
    }
}

argo_struct! {
    /// Records a token that was issued for a role.
    pub struct JwtToken {
        pub iat: i64,
        pub exp: i64,
        pub id: String,
    }
}

argo_struct! {
    /// Names the service account that syncs to a destination act as.
    pub struct DestinationServiceAccount {
        pub server: String,
        pub namespace: String,
        pub default_service_account: String,
    }
}

argo_struct! {
    /// Names a GnuPG key that commits must be signed with.
    pub struct SignatureKey {
        #[serde(rename = "keyID")]
        pub key_id: String,
    }
}

argo_struct! {
    /// Says what must hold of a project's sources before they are deployed.
    pub struct SourceIntegrity {
        pub git: Option<GitIntegrity>,
    }
}

argo_struct! {
    /// Holds the policies for Git repositories. At most one may match a repository.
    pub struct GitIntegrity {
        pub policies: Vec<GitPolicy>,
    }
}

argo_struct! {
    /// Says how the commits of some repositories are verified.
    pub struct GitPolicy {
        pub repos: Vec<RepositoryPattern>,
        pub gpg: Option<GpgPolicy>,
    }
}

argo_struct! {
    /// Matches repositories by a glob. One that starts with `!` takes its matches out of the policy.
    pub struct RepositoryPattern {
        pub url: String,
    }
}

argo_struct! {
    /// Says which commits must be signed, and with which GnuPG keys.
    pub struct GpgPolicy {
        /// `none`, `head` or `strict`.
        pub mode: String,
        /// Key IDs or fingerprints.
        pub keys: Vec<String>,
    }
}
