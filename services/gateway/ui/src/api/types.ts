/** The gateway's answers, as far as the UI reads them. */

export type Severity = "info" | "warning" | "critical";

export interface ObjectKey {
  group?: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface Health {
  status: string;
  message?: string;
}

export interface Count {
  value: string;
  count: number;
}

export interface Cause {
  id: string;
  code: string;
  severity: Severity;
  cause: string;
  nextStep: string;
}

export interface FleetRow {
  /** Application, or one of Flux's. */
  kind: string;
  name: string;
  appNamespace: string;
  state: string;
  sync: string;
  health: string;
  project: string;
  cluster: string;
  namespace: string;
  automation: string;
  sources: { repo: string; path: string; target: string }[];
  revision?: string;
  cause?: Cause;
  syncing: boolean;
  syncedAt?: string;
  deletedAt?: string;
}

export interface Page<Item> {
  total: number;
  matching: number;
  items: Item[];
}

export interface Fleet extends Page<FleetRow> {
  facets: Record<string, Count[]>;
  causes: (Cause & { count: number; examples: string[] })[];
}

export interface Group {
  name: string;
  applications: number;
  states: Count[];
  details: {
    problem?: string | null;
    registered?: boolean;
    targets?: string[];
    description?: string | null;
    sourceRepos?: string[];
    destinations?: Destination[];
    windows?: number;
    generators?: string[];
    strategy?: string | null;
    server?: string;
    spoke?: boolean;
    shard?: string | null;
  } | null;
}

export interface Destination {
  server?: string;
  name?: string;
  namespace?: string;
}

export interface Source {
  repoURL: string;
  path?: string;
  chart?: string;
  targetRevision?: string;
}

export interface Retry {
  limit?: number;
  backoff?: { duration?: string; factor?: number; maxDuration?: string };
}

export interface Initiator {
  username?: string;
  automated?: boolean;
}

export interface Resource extends ObjectKey {
  status?: string;
  health?: Health;
  hook?: boolean;
  requiresPruning?: boolean;
  syncWave?: number;
}

export interface Result extends ObjectKey {
  status?: string;
  message?: string;
  hookType?: string;
  hookPhase?: string;
  syncPhase?: string;
}

export interface Operation {
  phase: string;
  message?: string;
  startedAt: string;
  finishedAt?: string;
  retryCount?: number;
  operation: {
    initiatedBy?: Initiator;
    info?: { name: string; value: string }[];
    sync?: { dryRun?: boolean; autoHealAttemptsCount?: number };
  };
  syncResult?: { revision?: string; revisions?: string[]; resources?: Result[] };
}

export interface HistoryEntry {
  id: number;
  deployedAt: string;
  deployStartedAt?: string;
  initiatedBy?: Initiator;
  revision?: string;
  revisions?: string[];
  source?: Source;
  sources?: Source[];
}

export interface Application {
  metadata: {
    name: string;
    namespace: string;
    annotations?: Record<string, string>;
    finalizers?: string[];
    deletionTimestamp?: string;
    ownerReferences?: { kind: string; name: string }[];
  };
  spec: {
    project?: string;
    destination?: Destination;
    source?: Source;
    sources?: Source[];
    syncPolicy?: { automated?: { prune?: boolean; selfHeal?: boolean }; syncOptions?: string[]; retry?: Retry };
  };
  operation?: object;
  status?: {
    sync?: { status: string; revision?: string; revisions?: string[] };
    health?: Health;
    resources?: Resource[];
    operationState?: Operation;
    conditions?: { type: string; message: string }[];
    history?: HistoryEntry[];
    summary?: { externalURLs?: string[] };
  };
}

export interface Finding {
  code: string;
  severity: Severity;
  cause: string;
  object: ObjectKey | null;
  field: string;
  evidence: string[];
  nextStep: string;
  fix: { label: string; sync: object } | null;
  symptoms: string[];
  moreSymptoms: number;
  application: string;
}

export interface TreeNode extends ObjectKey {
  uid: string;
  resourceVersion: string;
  parentRefs: { uid: string }[];
  health?: Health;
  images: string[];
  createdAt?: string;
  deletedAt?: string;
  links?: Record<string, string>;
  containers?: string[];
}

export interface Wave {
  phase: string;
  wave: number;
  start: number;
  end: number | null;
}

export interface Overview {
  application: Application;
  state: string;
  automation: "automatic" | "manual" | "suspended";
  findings: Finding[];
  /** Null until the cluster has been looked at. */
  tree: { nodes: TreeNode[]; orphanedNodes: TreeNode[] } | null;
  gap: string | null;
  waves: Wave[];
  trace: { id: string; url: string | null };
  parent: string | null;
  /** The Flux object that it runs. */
  compiledFrom: ObjectKey | null;
  allowed: Record<"sync" | "rollback" | "update" | "delete" | "logs", boolean>;
}

/** The states are JSON text, and "null" for an object that is absent. */
export interface Diff extends ObjectKey {
  targetState: string;
  liveState: string;
  normalizedLiveState: string;
  predictedLiveState: string;
  modified: boolean;
  changes: { path: string; live: unknown; desired: unknown; managers: string[] }[];
  refusal: string;
}

export interface KubernetesEvent {
  metadata: { uid: string; creationTimestamp: string };
  type?: string;
  reason?: string;
  message?: string;
  count?: number;
  lastTimestamp?: string | null;
}

export interface User {
  loggedIn: boolean;
  username: string;
}

export interface Settings {
  userLoginsDisabled: boolean;
  oidcConfig?: { name?: string };
}

export interface FluxSummary extends ObjectKey {
  state: string;
  message: string;
  revision: string | null;
}

export interface FluxCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface FluxNode extends ObjectKey {
  relation: "source" | "dependency" | "watched" | "inventory";
  /** An index into the tree, or null below the object itself. */
  parent: number | null;
  hasPage: boolean;
  state?: string;
  message?: string;
}

export type FluxVerb = "reconcile" | "reconcileWithSource" | "suspend" | "resume";

export interface FluxOverview extends FluxSummary {
  object: {
    metadata: { deletionTimestamp?: string };
    spec?: {
      suspend?: boolean;
      interval?: string;
      url?: string;
      path?: string;
      targetNamespace?: string;
      chart?: string | { spec?: { chart?: string; version?: string } };
      version?: string;
    };
    status?: { conditions?: FluxCondition[] };
  };
  progress: "pending" | "retrying" | "stalled" | "ready";
  findings: Finding[];
  tree: FluxNode[];
  consumedBy: FluxSummary[];
  application: string | null;
  parent: FluxSummary | null;
  verbs: FluxVerb[];
  obstacles: Partial<Record<FluxVerb, string>>;
}

export interface GridCell {
  state: string;
  message: string | null;
  features: { featureID: string; status?: string; failureReason?: string; failureMessage?: string }[];
  applications: string[];
}

export interface GridRow {
  type: string;
  namespace: string;
  name: string;
  /** By the profile's id. */
  cells: Record<string, GridCell>;
}

export interface Grid extends Page<GridRow> {
  profiles: {
    id: string;
    kind: string;
    /** Null once the profile has been deleted. */
    syncMode: string | null;
    dependsOn: string[];
    problem: string | null;
    states: Count[];
  }[];
  states: Count[];
  gap: string | null;
}
