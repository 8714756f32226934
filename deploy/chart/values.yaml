# An image built from deploy/Dockerfile, such as registry.example.com/swell:0.1.0.
image: ""
imagePullSecrets: []

# "hub" installs every service and NATS. "spoke" installs only shards, which serve their own cluster and dial a hub.
mode: hub

# A Secret whose key `secret` holds 16 or more random characters. Without one, RELEASE-secret is made once, in the cluster.
existingSecret: ""

spoke:
  # HOST:PORT of the hub's NATS.
  hubAddress: ""
  # What `swell spoke add NAME --credentials-only` prints, or a Secret that holds it under the key `credentials`.
  credentials: ""
  existingSecret: ""

# Whether the controller may create and update the CRDs. If not, apply deploy/crds yourself.
installCRDs: true

# Each of these lets the generator read every object of the hub, Secrets included.
flux:
  enabled: false
profiles:
  enabled: false

# Other namespaces that may hold Applications, as globs. With any, the rights to Applications are cluster-wide.
applicationNamespaces: []
# The same for ApplicationSets; each must be among the above too. With any, the generator may get every Secret and
# ConfigMap by name, for the sets' tokens.
applicationSetNamespaces: []

configMaps:
  # Turn this off where they exist already. The four values above then only grant rights: set their keys yourself.
  # Without profiles.enabled, set swell.profiles.enabled to "false" there.
  create: true
  settings: {}    # argocd-cm
  rbac: {}        # argocd-rbac-cm
  parameters: {}  # argocd-cmd-params-cm

# Lua checks and actions in Argo CD's layout, for the shards of a hub or of a spoke. Those in argocd-cm win over them.
checks:
  # Scripts by their path, such as db.example/Database/health.lua. They go into a ConfigMap, which holds 1 MiB.
  files: {}
  # Or any source of a volume, such as {image: {reference: registry.example.com/checks:1}}, and the folder within it.
  volume: {}
  path: ""

# For every Swell container, such as OTEL_EXPORTER_OTLP_ENDPOINT. Each service below also takes `env`.
env: []

# For Pods that have only IPv6 addresses.
ipv6: false
nodeSelector: {}
tolerations: []
priorityClassName: ""

controller:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}}

generator:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 128Mi}}
  # Further rules for its Role, such as for the kind that a clusterDecisionResource generator reads.
  extraRules: []

repoWatcher:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}}

renderer:
  # Without autoscaling.
  replicas: 2
  resources: {requests: {cpu: 500m, memory: 256Mi}}
  # Tools that run at once in each replica. Swell's own default is the node's CPUs.
  workers: 2
  autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 10, cpuUtilization: 70}

# Commits what Applications' `sourceHydrator` renders to. Without configMaps.create, also set hydrator.enabled there.
hydrator:
  enabled: false
  replicas: 2
  resources: {requests: {cpu: 20m, memory: 64Mi}}

# Config management plugins that run in sidecars, as argocd-cmp-server.
plugins:
  # Containers, as for Argo CD's repo-server, less the mounts of the sockets, of /var/run/argocd and of /tmp. One with
  # `gitCredentials: true` runs beside the repo-watcher too, as a plugin with provideGitCreds must.
  sidecars: []
  # The volumes that they mount.
  volumes: []
  # An image of Argo CD's, from which argocd-cmp-server is copied to /var/run/argocd. Empty if their own images have it.
  serverImage: ""

notifier:
  replicas: 2
  resources: {requests: {cpu: 20m, memory: 64Mi}}
  # Read the notification settings of applicationNamespaces too. Without configMaps.create, also set
  # notificationscontroller.selfservice.enabled there.
  selfService: false

gateway:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 128Mi}}
  service: {type: ClusterIP, annotations: {}}
  # Show Flux's objects and profiles, and suspend, resume and reconcile the former, whoever runs them.
  showAddOns: true
  # Give its Pods the label of Argo CD's server, and TLS on port 8080, for `argocd --port-forward` and for
  # Argo CD's own Service and Ingress. Argo CD's server must be scaled to 0.
  replacesArgoServer: false

shard:
  replicas: 2
  # For each of its three containers.
  resources: {requests: {cpu: 100m, memory: 128Mi}}
  # Let it do anything in this cluster, as the destination `in-cluster` and a spoke need.
  clusterAdmin: true
  # On its ServiceAccount, such as a cloud role for the credentials of other clusters.
  serviceAccountAnnotations: {}

nats:
  # Default: the nats-server in Swell's image.
  image: ""
  # 1 or 3. Three need storage.
  replicas: 1
  resources: {requests: {cpu: 100m, memory: 128Mi}}
  # The size of a volume for each server, such as 2Gi. Without one, a new Pod starts empty and Swell fills it again.
  storage: ""
  storageClassName: ""
  # Open NATS to spokes.
  spokes: {enabled: false, type: LoadBalancer, annotations: {}}

networkPolicy:
  enabled: true
  # Who may reach /metrics.
  monitoringFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # Further egress rules for renderers, such as to DNS and a trace collector.
  rendererEgress: []

serviceMonitor:
  # Needs the Prometheus operator's CRDs.
  enabled: false
  labels: {}
  interval: 30s
