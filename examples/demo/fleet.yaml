# The demo's fleet. Each entry of `applications` is a merge patch over `defaults`, and gets a namespace of its own name.
# REPOSITORY stands for the demo's Git server.
defaults:
  apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata:
    labels: {team: store}
  spec:
    project: default
    source: {repoURL: REPOSITORY, path: service}
    destination: {name: in-cluster}
    syncPolicy:
      automated: {prune: true, selfHeal: true}
      syncOptions: [CreateNamespace=true]

applications:
  # Its first wave never becomes healthy.
  analytics:
    metadata: {labels: {team: data}}
    spec: {source: {helm: {valuesObject: {database: fail}}}}
  # Its namespace is missing.
  billing:
    spec: {project: finance, syncPolicy: {syncOptions: null, retry: {limit: 0}}}
  # The demo commits three releases to its branch and syncs each, so that there is a history to roll back.
  catalog:
    spec: {source: {targetRevision: catalog, helm: {valuesObject: {migrate: true}}}, syncPolicy: {automated: null}}
  # Its Pods crash.
  checkout:
    spec: {source: {helm: {valuesObject: {tag: fail, progressDeadlineSeconds: 1}}}}
  # Its path is wrong.
  docs:
    spec: {source: {path: documentation}}
  # Two with one cause: their cluster is not registered.
  edge-cache:
    spec: {destination: {name: edge-west}}
  edge-proxy:
    spec: {destination: {name: edge-west}}
  # As Argo CD left it: Degraded, with no health for each object.
  legacy-crm:
    metadata: {annotations: {argocd.argoproj.io/skip-reconcile: "true"}}
    status:
      sync: {status: Synced}
      health: {status: Degraded}
      resources: [{group: apps, version: v1, kind: Deployment, namespace: legacy-crm, name: crm, status: Synced}]
  # The demo suspends it.
  newsletter: {}
  # The demo deletes it, and a finalizer that nothing lifts holds it.
  old-portal:
    metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec: {source: {helm: {valuesObject: {finalizer: backup.example.com/snapshot}}}}
  # Healthy, in a project of its own, with many Pods.
  payments:
    metadata: {annotations: {link.argocd.argoproj.io/runbook: "https://wiki.example.com/payments"}}
    spec: {project: finance, source: {helm: {valuesObject: {replicas: 8, database: "1.0", migrate: true}}}}
  platform:
    metadata: {labels: {team: platform}}
    spec: {source: {path: platform, helm: {valuesObject: {repoURL: REPOSITORY}}}, destination: {namespace: argocd}}
  # The demo plays an autoscaler that fights self-heal.
  queue-worker:
    metadata: {labels: {team: data}}
  # Nobody has synced it yet.
  reports:
    metadata: {labels: {team: data}}
    spec: {syncPolicy: {automated: null}}
  # The demo edits it by hand.
  search:
    spec: {syncPolicy: {automated: {selfHeal: false}}}

others:
  - apiVersion: argoproj.io/v1alpha1
    kind: AppProject
    metadata: {name: finance}
    spec:
      description: Whatever touches money
      sourceRepos: [REPOSITORY]
      destinations: [{name: in-cluster, namespace: billing}, {name: in-cluster, namespace: payments}]
      clusterResourceWhitelist: [{group: "", kind: Namespace}]
  - apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: storefronts}
    spec:
      generators:
        - list: {elements: [{region: asia}, {region: europe}, {region: us}]}
      template:
        metadata: {name: "storefront-{{region}}", labels: {team: store}}
        spec:
          project: default
          source: {repoURL: REPOSITORY, path: service}
          destination: {name: in-cluster, namespace: "storefront-{{region}}"}
          syncPolicy:
            automated: {prune: true, selfHeal: true}
            syncOptions: [CreateNamespace=true]
