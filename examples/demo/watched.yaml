# What Swell sees on a hub where Flux and Sveltos run. The demo plays their controllers: nothing here is fetched or applied.
# Flux's objects are in flux-system. `ready` is the status, the reason and the message of an object's Ready condition.
flux:
  - kind: GitRepository
    name: infrastructure
    spec: {url: "https://git.example.com/infrastructure.git", ref: {branch: main}}
    ready: ["True", Succeeded, stored artifact]
    status: {artifact: {revision: &main "main@sha1:4f2c9a1be07d6385c1f0a2b39d8e7c6541a0b9f3"}}
  - kind: Kustomization
    name: base
    spec: {path: ./base, sourceRef: &infrastructure {kind: GitRepository, name: infrastructure}}
    ready: &applied ["True", ReconciliationSucceeded, Applied revision]
    status:
      lastAppliedRevision: *main
      inventory:
        entries:
          - {id: _monitoring__Namespace, v: v1}
          - {id: monitoring_dashboards__ConfigMap, v: v1}
          - {id: flux-system_metrics_helm.toolkit.fluxcd.io_HelmRelease, v: v2}
          - {id: flux-system_tracing_helm.toolkit.fluxcd.io_HelmRelease, v: v2}
  - kind: Kustomization
    name: backups
    spec: {path: ./backups, sourceRef: *infrastructure, suspend: true}
    ready: *applied
    status: {lastAppliedRevision: *main}

  # A chain of three, whose root lacks its namespace.
  - kind: Kustomization
    name: certificates
    spec: {path: ./certificates, sourceRef: *infrastructure, targetNamespace: pki, dependsOn: [{name: base}]}
    ready: ["False", ReconciliationFailed, 'ConfigMap/pki/authority not found: namespaces "pki" not found']
  - kind: Kustomization
    name: gateways
    spec: {path: ./gateways, sourceRef: *infrastructure, dependsOn: [{name: certificates}]}
    ready: ["False", DependencyNotReady, "dependency 'flux-system/certificates' is not ready"]
  - kind: Kustomization
    name: routes
    spec: {path: ./routes, sourceRef: *infrastructure, dependsOn: [{name: gateways}]}
    ready: ["False", DependencyNotReady, "dependency 'flux-system/gateways' is not ready"]

  - kind: HelmRepository
    name: charts
    spec: {url: "https://charts.example.com"}
    ready: ["True", Succeeded, stored artifact]
    status: {artifact: {revision: "sha256:9b1d0c7e5a3f48621d0c7e5a3f486219b1d0c7e5a3f48621d0c7e5a3f4862190"}}
  - kind: HelmRelease
    name: metrics
    spec:
      chart: {spec: {chart: metrics, version: 3.2.1, sourceRef: &charts {kind: HelmRepository, name: charts}}}
      targetNamespace: monitoring
      values: {adminPassword: never-shown}
    ready: ["True", InstallSucceeded, Helm install succeeded]
    status: {history: [{chartName: metrics, chartVersion: 3.2.1}]}
  # Its chart has no such version.
  - kind: HelmRelease
    name: tracing
    spec: {chart: {spec: &tracing {chart: tracing, version: 99.0.0, sourceRef: *charts}}, targetNamespace: monitoring}
    ready: ["False", SourceNotReady, "HelmChart 'flux-system/flux-system-tracing' is not ready"]
  - kind: HelmChart
    name: flux-system-tracing
    spec: *tracing
    ready: ["False", InvalidChartReference, "no 'tracing' chart with version matching '99.0.0' found"]

  # It has never been fetched.
  - kind: OCIRepository
    name: partner
    spec: {url: "oci://registry.example.com/partner/manifests", ref: {tag: stable}}
    ready: ["False", AuthenticationFailed, "UNAUTHORIZED: authentication required"]

  # Its source is stale, and it is Ready all the same.
  - kind: GitRepository
    name: policies
    spec: {url: "https://git.example.com/policies.git", ref: {branch: release}}
    ready: ["False", GitOperationFailed, "couldn't find remote ref refs/heads/release"]
    status: {artifact: {revision: &release "release@sha1:b81e5d03a9c47f2260d1e8b5a3c9f7042d6e1a58"}}
  - kind: Kustomization
    name: admission
    spec: {path: ./admission, sourceRef: {kind: GitRepository, name: policies}}
    ready: *applied
    status: {lastAppliedRevision: *release}

  - kind: ExternalArtifact
    name: composed
    ready: ["True", Succeeded, Artifact is ready]
    status: {artifact: {revision: &composed "latest@sha256:71c0e4a9d2b8365f71c0e4a9d2b8365f71c0e4a9d2b8365f71c0e4a9d2b8365f"}}
  - kind: Kustomization
    name: tenants
    spec: {path: ./, sourceRef: {kind: ExternalArtifact, name: composed}}
    ready: *applied
    status: {lastAppliedRevision: *composed}

  # The demo deletes it, and nothing lifts its finalizer.
  - kind: Kustomization
    name: retired
    metadata: {finalizers: [finalizers.fluxcd.io]}
    spec: {path: ./retired, sourceRef: *infrastructure}
    ready: *applied

  - kind: Alert
    name: on-call
    spec: {providerRef: {name: chat}, eventSources: [{kind: Kustomization, name: base}, {kind: HelmRelease, name: "*"}]}

# Each ClusterProfile is provisioned on each cluster, but for its `exceptions`, which are merge patches over that status.
clusters: [edge-east, edge-north, production-1, production-2, staging]
profiles:
  cni:
    exceptions:
      edge-north:
        featureSummaries: [{featureID: Helm, status: Failed, failureMessage: "context deadline exceeded: 0 of 3 Pods are ready"}]
  ingress:
    spec: {dependsOn: [cni]}
    exceptions:
      edge-north: {dependencies: ClusterProfile cni is not fully deployed yet, featureSummaries: null}
  logging:
    exceptions:
      staging: {featureSummaries: [{featureID: Helm, status: Provisioning}]}
  storage:
    spec: {syncMode: OneTime}
    clusters: [production-1, production-2]
