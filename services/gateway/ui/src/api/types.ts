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
  operation: { initiatedBy?: Initiator; sync?: { dryRun?: boolean; autoHealAttemptsCount?: number } };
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
