# The demo has one cluster, so it plays Sveltos on a hub with five: it writes these summaries, and installs nothing.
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
