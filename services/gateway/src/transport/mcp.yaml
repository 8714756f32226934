name: &name
  type: string
  description: The Application, as NAME or NAMESPACE/NAME.
flux: &flux
  kind:
    type: string
    enum: [Kustomization, HelmRelease, GitRepository, OCIRepository, HelmRepository, HelmChart, Bucket, ExternalArtifact, Alert]
  namespace: {type: string}
  name: {type: string}
texts: &texts
  type: array
  items: {type: string}

tools:
  - name: list_applications
    route: swell.ViewService/Fleet
    description: Lists Applications and Flux's objects, the most urgent first, and the causes of trouble that they share. A row's own namespace is appNamespace.
    arguments:
      search: {type: string, description: "Text in the name, the repository or the path."}
      selector: {type: string, description: A Kubernetes label selector.}
      state:
        type: array
        items: {type: string, enum: [Failed, Terminating, Degraded, Missing, Unknown, OutOfSync, Suspended, Progressing, Synced]}
      kind: *texts
      project: *texts
      cluster: *texts
      namespace: *texts
      offset: {type: integer, minimum: 0}
      limit: {type: integer, minimum: 1, maximum: 500, default: 50}
  - name: get_application
    route: application.ApplicationService/Get
    description: Returns an Application's spec and status. If metadata.deletionTimestamp is set, it is being deleted and cannot be synced.
    arguments: {name: *name}
    required: [name]
  - name: diagnose_application
    route: swell.ViewService/Diagnose
    description: Says why an Application is stuck, failing or out of sync, with the object, the evidence and the next step.
    arguments: {name: *name}
    required: [name]
  - name: diff_application
    route: application.ApplicationService/ManagedResources
    description: Lists the fields in which the cluster differs from Git, and who set each. Secret values are masked.
    arguments:
      name: *name
      revision: {type: string, description: A revision to compare with instead of the target.}
    required: [name]
  - name: plan_application
    route: swell.PlanService/Plan
    description: Lists what merging a branch would create, change and prune, in wave order. It writes nothing.
    arguments:
      name: *name
      revision: {type: string, description: The branch or commit to be merged.}
      base: {type: string, description: "The branch that it is merged into, for a source that names it instead of HEAD."}
      repo: {type: string, description: "The repository, for an Application with several."}
    required: [name, revision]
  - name: sync_application
    route: application.ApplicationService/Sync
    description: Starts a sync to the target revision, and returns without waiting for it.
    destructive: true
    arguments:
      name: *name
      prune: {type: boolean, description: Also delete objects that have left Git.}
      dryRun: {type: boolean, description: Only check that the API server would accept it.}
    required: [name]
  - name: suspend_application
    route: swell.AutomationService/Suspend
    description: Turns automatic sync off. Its prune and self-heal settings are kept.
    arguments: {name: *name}
    required: [name]
  - name: resume_application
    route: swell.AutomationService/Resume
    description: Turns automatic sync on again, which deploys whatever is in Git.
    destructive: true
    arguments: {name: *name}
    required: [name]
  - name: diagnose_flux_object
    route: swell.FluxService/Get
    description: Returns a Flux object, why it is not ready, its source, dependencies and inventory, and what consumes it. Values are masked.
    arguments: *flux
    required: [kind, namespace, name]
  - name: reconcile_flux_object
    route: swell.FluxService/Reconcile
    description: Asks for a reconciliation, and returns without waiting for it. It is over when diagnose_flux_object's progress is no longer pending.
    destructive: true
    arguments:
      <<: *flux
      withSource: {type: boolean, description: Fetch its source first.}
    required: [kind, namespace, name]
  - name: suspend_flux_object
    route: swell.FluxService/Suspend
    description: Stops the reconciling of a Flux object.
    arguments: *flux
    required: [kind, namespace, name]
  - name: resume_flux_object
    route: swell.FluxService/Resume
    description: Reconciles a Flux object again, which deploys whatever its source holds.
    destructive: true
    arguments: *flux
    required: [kind, namespace, name]
  - name: list_profiles
    route: swell.ProfileService/Grid
    description: Lists ClusterProfiles and Profiles, and how each is doing on each cluster, the most urgent clusters first.
    arguments:
      search: {type: string, description: Text in a cluster's name or namespace.}
      profile: *texts
      state:
        type: array
        items: {type: string, enum: [Failed, Removing, Waiting, Provisioning, Pending, Provisioned]}
      offset: {type: integer, minimum: 0}
      limit: {type: integer, minimum: 1, maximum: 500, default: 50}
