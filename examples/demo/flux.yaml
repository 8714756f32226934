# Flux's objects, which Swell runs in the demo. All are in flux-system. REPOSITORY stands for the demo's Git server.
# Each entry is a merge patch over its kind's `defaults`. A Kustomization's objects get its name as a prefix.
GitRepository:
  defaults:
    spec: {interval: 10m, url: REPOSITORY, ref: {branch: main}}
  objects:
    infrastructure: {}
    # It has never been fetched.
    partner: {spec: {ref: {branch: contract}}}
    # The demo deletes its branch, so it goes stale.
    policies: {spec: {ref: {branch: policies}}}

Kustomization:
  defaults:
    spec:
      interval: 10m
      prune: true
      path: ./add-on
      targetNamespace: flux-system
      sourceRef: &infrastructure {kind: GitRepository, name: infrastructure}
  objects:
    base: {spec: {postBuild: {substitute: {region: asia}}}}
    backups: {spec: {suspend: true}}
    # A chain, whose root lacks its namespace.
    certificates: {spec: {targetNamespace: pki, dependsOn: [{name: base}]}}
    gateways: {spec: {dependsOn: [{name: certificates}]}}
    routes: {spec: {dependsOn: [{name: gateways}]}}
    # Its source is stale, and it is Ready all the same.
    admission: {spec: {sourceRef: {name: policies}}}
    # The demo deletes it, and nothing lifts its finalizer.
    retired: {metadata: {finalizers: [backup.example.com/snapshot]}}

HelmRelease:
  defaults:
    spec: {interval: 10m, chart: {spec: {chart: ./service, sourceRef: *infrastructure}}}
  objects:
    metrics: {spec: {values: {adminPassword: never-shown}}}
    # Its chart is not in the repository.
    tracing: {spec: {chart: {spec: {chart: ./tracing}}}}
