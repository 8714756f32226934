// The gateway's answers. `cargo xtask generate` writes this file from their Rust types.

export interface Allowed {
  delete: boolean;
  logs: boolean;
  rollback: boolean;
  sync: boolean;
  update: boolean;
}

export interface Application {
  metadata: Metadata;
  operation?: Operation;
  spec: ApplicationSpec;
  status?: ApplicationStatus;
}

/** A folder of a Git repository, a Helm chart or an OCI artifact, and how to render it. */
export interface ApplicationSource {
  /** The chart's name, when repoURL is a Helm repository. */
  chart?: string;
  directory?: Directory;
  helm?: Helm;
  kustomize?: Kustomize;
  /** A name for people; it does not affect the manifests. */
  name?: string;
  /** The folder to render, from the repository's root. */
  path?: string;
  plugin?: Plugin;
  /** Lets the other sources name this repository's files as `$<ref>/path`. */
  ref?: string;
  /** The Git repository, Helm repository or OCI repository. */
  repoURL: string;
  /** Only tags with this prefix are matched, without it, against a semver range. */
  tagPrefix?: string;
  /** A branch, tag, commit, chart version or semver range. Empty means HEAD. */
  targetRevision?: string;
}

/** What to deploy, where, and when. */
export interface ApplicationSpec {
  destination: Destination;
  ignoreDifferences?: IgnoreDifference[];
  info?: Info[];
  /** The AppProject that bounds this Application. */
  project: string;
  /** How many past syncs to keep. 10 by default. */
  revisionHistoryLimit?: number;
  source?: ApplicationSource;
  /** Renders a source into a Git branch, and syncs from there. Overrides `source` and `sources`. */
  sourceHydrator?: SourceHydrator;
  /** Several sources, whose manifests are joined. Overrides `source`. */
  sources?: ApplicationSource[];
  syncPolicy?: SyncPolicy;
}

/** Reports an Application's sync status, health and operations. */
export interface ApplicationStatus {
  conditions?: Condition[];
  controllerNamespace?: string;
  health?: HealthStatus;
  history?: HistoryEntry[];
  operationState?: OperationState;
  reconciledAt?: Time;
  /** Empty: each entry of `resources` has its own health. */
  resourceHealthSource?: string;
  resources?: ResourceStatus[];
  sourceHydrator?: HydratorStatus;
  sourceType?: string;
  sourceTypes?: string[];
  summary?: Summary;
  sync?: SyncStatus;
}

/** Turns automatic sync on, and says whether it prunes and self-heals. */
export interface Automated {
  /** Let a sync prune every object. */
  allowEmpty?: boolean;
  enabled?: boolean;
  /** Delete objects that left Git. */
  prune?: boolean;
  /** Undo changes made in the cluster. */
  selfHeal?: boolean;
}

/** Says whether an Application syncs by itself, only when asked, or not for now. */
export type Automation = "automatic" | "manual" | "suspended";

/** Sets the delay between retries. */
export interface Backoff {
  duration?: string;
  factor?: number;
  maxDuration?: string;
}

/** A cause is a finding, with an id that is the same for all Applications that it holds up. */
export interface Cause {
  cause: string;
  code: string;
  id: string;
  nextStep: string;
  severity: Severity;
}

export interface ChartSpec {
  chart?: string;
  version?: string;
}

export interface ChartTemplate {
  spec?: ChartSpec;
}

/** Records the spec that the last comparison used. */
export interface ComparedTo {
  destination: Destination;
  ignoreDifferences?: IgnoreDifference[];
  source?: ApplicationSource;
  sources?: ApplicationSource[];
}

/** Tells of an error or a warning. Read conditions with [`Condition::all_of`], which gives them their causes. */
export interface Condition {
  lastTransitionTime?: Time;
  /** The message is for people only. */
  message: string;
  type: string;
}

/** This says how many rows have one value. */
export interface Count {
  count: number;
  value: string;
}

/** A cluster, by `server` or by `name`, and the namespace for manifests that name none. */
export interface Destination {
  name?: string;
  namespace?: string;
  server?: string;
}

/** The states are JSON text, and "null" for an object that is absent. */
export interface Diff {
  changes: FieldChange[];
  group: string;
  hook: boolean;
  kind: string;
  liveState: string;
  modified: boolean;
  name: string;
  namespace: string;
  normalizedLiveState: string;
  predictedLiveState: string;
  refusal: string;
  targetState: string;
}

/** This is the answer of `managed-resources`. */
export interface Diffs {
  items: Diff[];
}

/** Options for a folder of YAML, JSON and Jsonnet files. */
export interface Directory {
  /** Reads files whatever their extension. */
  disableExtensionFilter?: boolean;
  /** A glob of paths to leave out. Beats `include`. */
  exclude?: string;
  /** A glob of the only paths to read. */
  include?: string;
  jsonnet?: Jsonnet;
  /** Reads subfolders too. */
  recurse?: boolean;
}

/** The folder of a Git repository that is rendered, and how. */
export interface DrySource {
  directory?: Directory;
  helm?: Helm;
  kustomize?: Kustomize;
  path: string;
  plugin?: Plugin;
  repoURL: string;
  /** A branch, tag or commit. Empty means HEAD. */
  targetRevision: string;
}

/** These are the events of one object, or else of the Application itself. */
export interface Events {
  items: KubernetesEvent[];
  metadata: Record<string, string>;
}

export interface Feature {
  failureMessage?: string;
  failureReason?: string;
  featureID: string;
  status?: string;
}

export interface FieldChange {
  desired: unknown;
  live: unknown;
  managers: string[];
  path: string;
}

/** Names one cause, with its evidence, its symptoms and what to do about it. */
export interface Finding {
  /** Another Application to look at, as `namespace/name`. */
  application: string;
  /** Equal for all Applications that one thing holds up. */
  cause: string;
  /** For programs. It never changes its meaning. */
  code: string;
  /** What the cluster or a tool said. */
  evidence: string[];
  field: string;
  fix: Fix | null;
  /** Symptoms beyond those that are listed. */
  moreSymptoms: number;
  nextStep: string;
  object: ObjectKey | null;
  severity: Severity;
  symptoms: string[];
}

/** A sync that prunes nothing, and deploys nothing that was not already meant to go out. */
export interface Fix {
  label: string;
  /** The body for the Application's sync route. */
  sync: unknown;
}

/** This is one page of the fleet. */
export interface Fleet {
  causes: SharedCause[];
  /** The commonest values of each filter. */
  facets: Record<string, Count[]>;
  items: FleetRow[];
  matching: number;
  total: number;
}

/** These are worked out only for a row that is shown. */
export interface FleetRow {
  appNamespace: string;
  /** The Application through which Swell runs a Flux object. */
  application?: string;
  automation: string;
  cause?: Cause;
  cluster: string;
  deletedAt?: string;
  health: string;
  /** Application, or one of Flux's kinds. */
  kind: string;
  lifecycle: string;
  name: string;
  namespace: string;
  project: string;
  revision?: string;
  set: string;
  sources: Source[];
  state: string;
  sync: string;
  syncedAt?: string;
  syncing: boolean;
}

/** A HelmChart names its chart, and a HelmRelease has a template for one. */
export type FluxChart = string | ChartTemplate;

export interface FluxCondition {
  lastTransitionTime?: string;
  message?: string;
  reason?: string;
  status: string;
  type: string;
}

/** A node is one object that a Flux object reads, waits for or applies. */
export interface FluxNode {
  group?: string;
  hasPage: boolean;
  kind: string;
  message?: string;
  name: string;
  /** Empty selects the name in any namespace. */
  namespace?: string;
  /** An index into the tree, or null below the object itself. */
  parent: number | null;
  relation: Relation;
  revision?: string;
  state?: string;
}

export interface FluxObject {
  metadata: Metadata;
  spec?: FluxSpec;
  status?: FluxStatus;
}

/** This holds all that the page of a Flux object shows. */
export interface FluxOverview {
  application: string | null;
  consumedBy: FluxSummary[];
  findings: Finding[];
  group: string;
  kind: string;
  message: string;
  name: string;
  namespace: string;
  object: FluxObject;
  /** Why the caller cannot use a verb now. */
  obstacles: {
    reconcile?: string;
    reconcileWithSource?: string;
    resume?: string;
    suspend?: string;
  };
  parent: FluxSummary | null;
  progress: Progress;
  revision: string | null;
  state: State;
  tree: FluxNode[];
  verbs: FluxVerb[];
}

export interface FluxSpec {
  chart?: FluxChart;
  interval?: string;
  path?: string;
  suspend?: boolean;
  targetNamespace?: string;
  url?: string;
  version?: string;
}

export interface FluxStatus {
  conditions?: FluxCondition[];
}

/** Every answer says this of an object. */
export interface FluxSummary {
  group: string;
  kind: string;
  message: string;
  name: string;
  namespace: string;
  revision: string | null;
  state: State;
}

/** A verb is something that a user can ask of a Flux object. */
export type FluxVerb = "reconcile" | "reconcileWithSource" | "suspend" | "resume";

/** Says whether an object that cannot be patched is deleted and created again. */
export interface Force {
  /** Delete and create again an object that cannot be changed in place. */
  force?: boolean;
}

/** This is one page of the grid. */
export interface Grid {
  /** This names a kind that Swell cannot watch. */
  gap: string | null;
  items: GridRow[];
  matching: number;
  profiles: GridColumn[];
  states: StandingCount[];
  total: number;
}

export interface GridCell {
  applications: string[];
  features: Feature[];
  message: string | null;
  state: Standing;
}

export interface GridColumn {
  dependsOn: string[];
  id: string;
  kind: string;
  problem: string | null;
  states: StandingCount[];
  /** This is null once the profile has been deleted. */
  syncMode: string | null;
}

export interface GridRow {
  /** By the profile's id. */
  cells: Record<string, GridCell>;
  name: string;
  namespace: string;
  type: string;
}

export interface Group {
  applications: number;
  /** This is null for one that the caller may not get. */
  details: GroupDetails | null;
  name: string;
  states: Count[];
}

/** Each view gives the fields that apply to it. */
export interface GroupDetails {
  description?: string;
  destinations?: Destination[];
  generators?: string[];
  problem?: string;
  registered?: boolean;
  server?: string;
  shard?: string;
  sourceRepos?: string[];
  spoke?: boolean;
  strategy?: string;
  targets?: string[];
  windows?: number;
}

/** This is one page of groups. */
export interface Groups {
  items: Group[];
  matching: number;
  total: number;
}

export interface Health {
  message: string;
  status: string;
}

/** Reports the health of an Application or of one object. */
export interface HealthStatus {
  lastTransitionTime?: Time;
  message?: string;
  status?: string;
}

/** Options for `helm template`. */
export interface Helm {
  /** Defaults to what the destination cluster serves. */
  apiVersions?: string[];
  /** Single values that are the content of a file. */
  fileParameters?: HelmFileParameter[];
  ignoreMissingValueFiles?: boolean;
  /** Defaults to the destination cluster's version. */
  kubeVersion?: string;
  /** Defaults to the destination's namespace. */
  namespace?: string;
  /** Single values, which beat every file. */
  parameters?: HelmParameter[];
  /** Sends the repository's credentials to other hosts that its index names. */
  passCredentials?: boolean;
  /** Defaults to the Application's name. */
  releaseName?: string;
  /** Leaves out the chart's crds folder. */
  skipCrds?: boolean;
  skipSchemaValidation?: boolean;
  skipTests?: boolean;
  /** Value files, from the chart's folder; a later one wins. */
  valueFiles?: string[];
  /** Values as YAML text, applied after valueFiles. */
  values?: string;
  /** Values as an object. Replaces `values`. */
  valuesObject?: Record<string, unknown>;
  /** The major version of Helm. */
  version?: string;
}

/** Sets one Helm value from a file, as `--set-file` does. */
export interface HelmFileParameter {
  name?: string;
  path?: string;
}

/** Sets one Helm value, as `--set` does. */
export interface HelmParameter {
  /** Keeps a value such as `true` or `3` a string. */
  forceString?: boolean;
  name?: string;
  value?: string;
}

/** Records one successful sync. */
export interface HistoryEntry {
  deployStartedAt?: Time;
  deployedAt: Time;
  id: number;
  initiatedBy: Initiator;
  revision?: string;
  revisions?: string[];
  source?: ApplicationSource;
  sources?: ApplicationSource[];
}

/** Records the latest hydration. */
export interface HydrateOperation {
  drySHA?: string;
  finishedAt?: Time;
  hydratedSHA?: string;
  message: string;
  phase: HydratePhase;
  sourceHydrator: SourceHydrator;
  startedAt: Time;
}

/** Says how far a hydration has come. */
export type HydratePhase = "Hydrating" | "Failed" | "Hydrated";

/** A branch that gets the commits in place of the sync source's. Something else must move them on. */
export interface HydrateTo {
  targetBranch: string;
}

/** Reports the hydrator's work for one Application. */
export interface HydratorStatus {
  currentOperation?: HydrateOperation;
  /** The newest dry commit that has been looked at, whether or not it called for a hydration. */
  lastComparedDryRevision?: string;
  lastSuccessfulOperation?: SuccessfulHydration;
}

/** Fields whose live value is not drift. */
export interface IgnoreDifference {
  group?: string;
  jqPathExpressions?: string[];
  jsonPointers?: string[];
  kind?: string;
  managedFieldsManagers?: string[];
  name?: string;
  namespace?: string;
}

/** Holds a name and a value that are shown to people. */
export interface Info {
  name: string;
  value: string;
}

/** Says who asked for an operation. */
export interface Initiator {
  automated?: boolean;
  username?: string;
}

/** Holds the variables and library paths for Jsonnet files. */
export interface Jsonnet {
  /** Values for `std.extVar`. */
  extVars?: JsonnetVariable[];
  /** Folders searched for imports, from the repository's root. */
  libs?: string[];
  /** Top-level arguments. */
  tlas?: JsonnetVariable[];
}

/** Sets a Jsonnet variable to a string or to code. */
export interface JsonnetVariable {
  /** The value is Jsonnet code, not a string. */
  code?: boolean;
  name: string;
  value: string;
}

export interface KubernetesEvent {
  count?: number;
  lastTimestamp?: string;
  message?: string;
  metadata: Metadata;
  reason?: string;
  type?: string;
}

/** Edits made to the kustomization before `kustomize build`. */
export interface Kustomize {
  /** For helmCharts. Defaults to what the destination cluster serves. */
  apiVersions?: string[];
  commonAnnotations?: Record<string, string>;
  /** Expands build variables in commonAnnotations. */
  commonAnnotationsEnvsubst?: boolean;
  commonLabels?: Record<string, string>;
  /** Appended to the kustomization's own. */
  components?: string[];
  /** Overwrites annotations that the kustomization already sets. */
  forceCommonAnnotations?: boolean;
  /** Overwrites labels that the kustomization already sets. */
  forceCommonLabels?: boolean;
  ignoreMissingComponents?: boolean;
  /** Each is `[old=]name[:tag|@digest]`. */
  images?: string[];
  /** For helmCharts. Defaults to the destination cluster's version. */
  kubeVersion?: string;
  /** With labelWithoutSelector, still labels Pod templates. */
  labelIncludeTemplates?: boolean;
  /** Keeps commonLabels out of selectors. */
  labelWithoutSelector?: boolean;
  namePrefix?: string;
  nameSuffix?: string;
  namespace?: string;
  /** Appended to the kustomization's own. */
  patches?: KustomizePatch[];
  replicas?: KustomizeReplicas[];
  /** Picks the program that `kustomize.path.<version>` names in argocd-cm. */
  version?: string;
}

/** Adds a patch to the kustomization. */
export interface KustomizePatch {
  options?: Record<string, boolean>;
  patch?: string;
  path?: string;
  target?: KustomizeSelector;
}

/** Overrides a workload's number of replicas. */
export interface KustomizeReplicas {
  count: unknown;
  /** The workload's name. */
  name: string;
}

/** Selects the objects that a patch applies to. */
export interface KustomizeSelector {
  annotationSelector?: string;
  group?: string;
  kind?: string;
  labelSelector?: string;
  name?: string;
  namespace?: string;
  version?: string;
}

export interface Metadata {
  annotations?: Record<string, string>;
  creationTimestamp: string;
  deletionTimestamp?: string;
  finalizers?: string[];
  name: string;
  namespace: string;
  ownerReferences?: Owner[];
  uid: string;
}

/** Set on the destination namespace, with `CreateNamespace=true`. */
export interface NamespaceMetadata {
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
}

/** Names one object of a partial sync. */
export interface ObjectKey {
  group?: string;
  kind: string;
  name: string;
  /** Empty selects the name in any namespace. */
  namespace?: string;
}

export interface OidcConfig {
  cliClientID: string;
  clientID: string;
  enablePKCEAuthentication: boolean;
  issuer: string;
  name: string;
  scopes: string[];
}

/** A request to sync. Swell removes it when the sync has ended. */
export interface Operation {
  info?: Info[];
  initiatedBy: Initiator;
  retry: RetryStrategy;
  sync?: SyncOperation;
}

/** Says how far an operation or a hook has come. */
export type OperationPhase = "Running" | "Terminating" | "Succeeded" | "Failed" | "Error";

/** Is an [`OperationState`] with only the fields that Argo CD's CRD has. */
export interface OperationState {
  finishedAt?: Time;
  message?: string;
  operation: Operation;
  phase: OperationPhase;
  retryCount?: number;
  startedAt: Time;
  syncResult?: SyncResult;
}

/** An overview holds all that an Application's page shows. */
export interface Overview {
  allowed: Allowed;
  application: Application;
  automation: Automation;
  /** The Flux object that the Application runs. */
  compiledFrom: ObjectKey | null;
  findings: Finding[];
  /** Why the live objects could not be read. */
  gap: string | null;
  parent: string | null;
  state: State;
  trace: Trace;
  /** This is null until the cluster has been looked at. */
  tree: Tree | null;
  waves: WaveTime[];
}

export interface Owner {
  kind: string;
  name: string;
}

/** Options for a config management plugin. */
export interface Plugin {
  /** Each reaches the plugin as `ARGOCD_ENV_<name>`. */
  env?: PluginVariable[];
  /** Empty lets the plugins' discovery rules choose. */
  name?: string;
  parameters?: PluginParameter[];
}

/** Gives a plugin a string, a map or a list. */
export interface PluginParameter {
  array?: string[];
  map?: Record<string, string>;
  name?: string;
  string?: string;
}

/** Sets an environment variable for a plugin. */
export interface PluginVariable {
  name: string;
  value: string;
}

/** How far its controller has come with the latest spec and the latest request to reconcile. */
export type Progress = "pending" | "stalled" | "ready" | "retrying";

export interface Reference {
  group: string;
  kind: string;
  name: string;
  namespace: string;
  uid: string;
  version: string;
}

export type Relation = "source" | "dependency" | "watched" | "inventory";

/** Records the result of a sync for one object or hook. */
export interface ResourceResult {
  group: string;
  /** The state of the task, for hooks and ordinary objects alike. */
  hookPhase?: OperationPhase;
  hookType?: string;
  /** The images of the containers that the manifest names. */
  images?: string[];
  kind: string;
  message?: string;
  name: string;
  namespace: string;
  status?: ResultCode;
  syncPhase?: string;
  version: string;
}

/** Reports the sync status and the health of one object. */
export interface ResourceStatus {
  group?: string;
  health?: HealthStatus;
  hook?: boolean;
  kind: string;
  name: string;
  namespace?: string;
  requiresDeletionConfirmation?: boolean;
  requiresPruning?: boolean;
  /** Hooks have none. */
  status?: SyncCode;
  syncWave?: number;
  version?: string;
}

/** Says what a sync did to one object. */
export type ResultCode = "Synced" | "SyncFailed" | "Pruned" | "PruneSkipped";

/** Says how often a failed sync is retried. */
export interface RetryStrategy {
  backoff?: Backoff;
  /** Negative means for ever. */
  limit?: number;
  /** Retry with the newest revision instead of the one that failed. */
  refresh?: boolean;
}

/** These settings tell a stranger how to log in, and no more. */
export interface Settings {
  oidcConfig?: OidcConfig;
  url: string;
  userLoginsDisabled: boolean;
}

/** Says how urgent a finding is. */
export type Severity = "info" | "warning" | "critical";

/** A cause is a finding, with an id that is the same for all Applications that it holds up. */
export interface SharedCause {
  cause: string;
  code: string;
  count: number;
  examples: string[];
  id: string;
  nextStep: string;
  severity: Severity;
}

/** A source says where manifests come from. */
export interface Source {
  /** The path, or the name of the chart. */
  path: string;
  repo: string;
  target: string;
}

/** Renders a source into a Git branch, from which the Application is then synced. */
export interface SourceHydrator {
  drySource: DrySource;
  hydrateTo?: HydrateTo;
  syncSource: SyncSource;
}

/** The most urgent first. */
export type Standing = "Failed" | "Removing" | "Waiting" | "Provisioning" | "Provisioned" | "Pending";

export interface StandingCount {
  count: number;
  value: Standing;
}

/** Sums up how an Application is doing. The most urgent variant comes first. */
export type State = "Failed" | "Terminating" | "Degraded" | "Missing" | "Unknown" | "OutOfSync" | "Suspended" | "Progressing" | "Synced";

/** Records the latest hydration that succeeded. */
export interface SuccessfulHydration {
  drySHA?: string;
  hydratedSHA?: string;
  sourceHydrator: SourceHydrator;
}

/** Lists the images and the external URLs of an Application's objects. */
export interface Summary {
  externalURLs?: string[];
  images?: string[];
}

/** Says whether the live state equals the desired state. */
export type SyncCode = "Unknown" | "Synced" | "OutOfSync";

/** Says what to sync, and how. */
export interface SyncOperation {
  autoHealAttemptsCount?: number;
  dryRun?: boolean;
  /** Manifests to use instead of the sources. */
  manifests?: string[];
  prune?: boolean;
  /** Sync only these objects, and run no hooks. */
  resources?: ObjectKey[];
  /** Overrides the source's targetRevision. */
  revision?: string;
  revisions?: string[];
  /** Overrides the spec's source, as a rollback does. */
  source?: ApplicationSource;
  sources?: ApplicationSource[];
  syncOptions?: string[];
  syncStrategy?: SyncStrategy;
}

/** Says when and how the Application is synced. */
export interface SyncPolicy {
  automated?: Automated;
  managedNamespaceMetadata?: NamespaceMetadata;
  retry?: RetryStrategy;
  /** Such as `CreateNamespace=true`. */
  syncOptions?: string[];
}

/** Records what an operation synced, and the result for each object. */
export interface SyncResult {
  managedNamespaceMetadata?: NamespaceMetadata;
  resources?: ResourceResult[];
  revision: string;
  revisions?: string[];
  source?: ApplicationSource;
  sources?: ApplicationSource[];
}

/** Where the rendered manifests are synced from. */
export interface SyncSource {
  /** A folder below the repository's root. */
  path: string;
  /** Defaults to the dry source's. */
  repoURL?: string;
  targetBranch: string;
}

/** Reports the result of the last comparison. */
export interface SyncStatus {
  comparedTo?: ComparedTo;
  revision?: string;
  revisions?: string[];
  status: SyncCode;
}

/** Chooses between a sync with hooks and a plain apply. */
export interface SyncStrategy {
  /** Run no hooks. */
  apply?: Force;
  hook?: Force;
}

/** A moment, to the second. */
export type Time = string;

export interface Trace {
  id: string;
  url: string | null;
}

/** A tree holds an Application's live objects, and what they have made. */
export interface Tree {
  nodes: TreeNode[];
  orphanedNodes: TreeNode[];
}

export interface TreeNode {
  containers?: string[];
  createdAt?: string;
  deletedAt?: string;
  group: string;
  health?: Health;
  images: string[];
  kind: string;
  links?: Record<string, string>;
  name: string;
  namespace: string;
  parentRefs: Reference[];
  resourceVersion: string;
  uid: string;
  version: string;
}

/** This says who the caller is. */
export interface User {
  /** The caller is not logged in, and has the default role. */
  anonymous?: boolean;
  groups: string[];
  iss: string;
  loggedIn: boolean;
  username: string;
}

/** When a wave of an operation ran, in milliseconds since 1970. */
export interface WaveTime {
  end: number | null;
  phase: string;
  start: number;
  wave: number;
}
