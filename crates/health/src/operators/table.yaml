# What the conventions cannot know about operators' kinds. The first row that lists a kind is its row.
#
#   kinds          Kinds by group. A name may start or end with *.
#   alwaysReports  True unless given: the operator writes a status for every such object, so one
#                  that tells nothing yet is Progressing.
#   suspendFlag    The field that the suspend and resume actions set.
#   passiveIf      Tests for an object that its operator does not look after, which is Healthy.
#   rules          Tried in order, after suspend flags and observedGeneration and before the other
#                  conventions. `then` is the verdict when every test under `if` holds.
#
# A test's subject is a condition (`Ready`), its reason (`Ready.reason`) or a JSON pointer, in which
# a * step means "some item". It expects a value, a list of values, ~ for absent or empty, "*" for
# anything else, or {below: pointer} or {unlike: pointer} to compare with another field. A name
# without a slash is a field beside the subject.

# Networking

- kinds:
    gateway.networking.k8s.io: [GatewayClass, Gateway, "*Route", BackendTLSPolicy]
    microgateway.airlock.com: ["*Policy"]
    projectcontour.io: [ExtensionService, HTTPProxy]
    route.openshift.io: [Route]

- kinds: {networking.gke.io: [ManagedCertificate]}
  rules:
    - {if: {/status/domainStatus/*/status: "Failed*"}, then: Degraded}

- kinds:
    apps.3scale.net: [APIManager]
    capabilities.3scale.net: ["*"]

- kinds:
    gateway.solo.io: [Gateway, MatchableHttpGateway, RouteOption, RouteTable, VirtualHostOption, VirtualService]
    gloo.solo.io: [Proxy, Settings, Upstream, UpstreamGroup]
  # Gloo reports for each namespace that it runs in, and older versions number the states.
  rules:
    - {if: {/status/statuses/*/state: [Rejected, Warning, 2, 3]}, then: Degraded}
    - {if: {/status/statuses/*/state: [Pending, 0]}, then: Suspended}
    - {if: {/status/statuses/*/state: [Accepted, 1]}, then: Healthy}
    - {if: {/status/state: [Rejected, Warning, 2, 3]}, then: Degraded}
    - {if: {/status/state: [Pending, 0]}, then: Suspended}
    - {if: {/status/state: [Accepted, 1]}, then: Healthy}

- kinds: {nmstate.io: [NodeNetworkConfigurationPolicy]}
  rules:
    - {if: {Ignored: true}, then: Suspended}

# Certificates, secrets and policy

- kinds: {cert-manager.io: [Certificate]}
  rules:
    - {if: {Issuing: true}, then: Progressing}
    - {if: {Issuing.reason: Failed}, then: Degraded}

- kinds:
    cert-manager.io: [Issuer, ClusterIssuer, CertificateRequest]
    certmanager.k8s.io: [Certificate, Issuer, ClusterIssuer]
    kubernetes-client.io: [ExternalSecret]
    onepassword.com: [OnePasswordItem]

- kinds:
    external-secrets.io: [ExternalSecret, ClusterExternalSecret, SecretStore, ClusterSecretStore, PushSecret]
    bitnami.com: [SealedSecret]
  rules:
    - {if: {Ready: false}, then: Degraded}
    - {if: {Synced: false}, then: Degraded}

- kinds: {kyverno.io: [Policy, ClusterPolicy]}

- kinds: {policy.open-cluster-management.io: [ConfigurationPolicy]}
  rules:
    - {if: {/status/lastEvaluatedGeneration: {below: /metadata/generation}}, then: Progressing}

- kinds: {policy.open-cluster-management.io: [OperatorPolicy]}
  rules:
    - {if: {Compliant: ~}, then: Progressing, say: Waiting to be evaluated}

- kinds: {policy.open-cluster-management.io: [CertificatePolicy, Policy]}
  rules:
    - {if: {/status/placement: "*", /status/status: ~, /status/compliant: ~}, then: Healthy, say: No cluster is chosen}

# Databases, queues and storage

- kinds: {kafka.strimzi.io: [KafkaNodePool]}
  # A pool has no Ready condition; its Kafka tells whether the nodes run.
  rules:
    - {if: {/status/nodeIds: "*", /status/conditions: ~}, then: Healthy, say: Its nodes are assigned}

- kinds: {kafka.strimzi.io: [Kafka, KafkaBridge, KafkaConnect, KafkaConnector, KafkaMirrorMaker2, KafkaTopic, KafkaUser]}
  # Strimzi reports a slow start as an exception, and tries again.
  rules:
    - {if: {NotReady: true, NotReady.reason: "Invalid*"}, then: Degraded}
    - {if: {NotReady: true}, then: Progressing}

- kinds:
    mongodbcommunity.mongodb.com: [MongoDBCommunity]
    mongodb.com: [MongoDB, MongoDBMultiCluster, MongoDBUser]
  rules:
    - {if: {/status/phase: Updated}, then: Healthy}

- kinds: {clickhouse.com: [ClickHouseCluster, KeeperCluster]}
  # Ready needs only one replica of each shard.
  rules:
    - {if: {Ready: true, /status/updateRevision: {unlike: /status/currentRevision}}, then: Progressing, say: Updating its replicas}

- kinds:
    clickhouse.altinity.com: [ClickHouseInstallation]
    clickhouse-keeper.altinity.com: [ClickHouseKeeperInstallation]

- kinds: {postgresql.cnpg.io: [Cluster]}
  rules:
    - {if: {cnpg.io/hibernation: true}, then: Suspended}
    - {if: {/metadata/annotations/cnpg.io~1reconciliationLoop: disabled}, then: Suspended}
    - {if: {/status/phase: Waiting for user action}, then: Suspended}

- kinds: {acid.zalan.do: [postgresql]}
  rules:
    - {if: {/status/PostgresClusterStatus: Running}, then: Healthy}
    - {if: {/status/PostgresClusterStatus: ["*Failed", Invalid]}, then: Degraded}

- kinds:
    psmdb.percona.com: [PerconaServerMongoDB]
    pxc.percona.com: [PerconaXtraDBCluster]
  # The conditions are a history; only the state is the present.
  rules:
    - {if: {/status/state: ready}, then: Healthy}
    - {if: {/status/state: error}, then: Degraded}
    - {if: {/status/state: paused}, then: Suspended}
    - {if: {/status/state: "*"}, then: Progressing}

- kinds:
    db.atlasgo.io: [AtlasMigration, AtlasSchema]
    k8s.mariadb.com: [Database, Grant, MariaDB, SqlJob, User]
    mariadb.mmontes.io: [MariaDB]
    rabbitmq.com: [RabbitmqCluster]
    solr.apache.org: [SolrCloud]

- kinds: {cassandra.rook.io: [Cluster]}
  rules:
    - {if: {/status/racks/*/readyMembers: {below: members}}, then: Progressing}
    - {if: {/status/racks: "*"}, then: Healthy, say: Every rack is ready}

- kinds: {trident.netapp.io: [TridentBackendConfig]}
  rules:
    - {if: {/status/lastOperationStatus: Failed}, then: Degraded}
    - {if: {/status/lastOperationStatus: Progressing}, then: Progressing}

- kinds: {ceph.rook.io: [CephCluster]}
  rules:
    - {if: {/status/ceph/health: [HEALTH_ERR, HEALTH_WARN]}, then: Degraded}
    - {if: {/status/ceph/health: HEALTH_OK, /status/phase: [Ready, Connected]}, then: Healthy}

- kinds:
    ceph.rook.io: [CephBlockPool, CephFilesystem, CephObjectStore]
    objectbucket.io: [ObjectBucketClaim]

- kinds: {minio.min.io: [Tenant]}
  rules:
    - {if: {/status/currentState: Initialized}, then: Healthy}
    - {if: {/status/currentState: ["*not controlled*", "*already exists*", "Different versions*"]}, then: Degraded}

# Scaling and workloads

- kinds: {keda.sh: [ScaledObject, ScaledJob]}
  rules:
    - {if: {Fallback: true}, then: Degraded}

- kinds: {karpenter.sh: [NodeClaim, NodePool]}
  rules:
    - {if: {Disrupting: true}, then: Suspended}

- kinds: {apps.kruise.io: [AdvancedCronJob]}
  suspendFlag: paused
  rules:
    - {if: {/status/type: "*"}, then: Healthy}

- kinds: {apps.kruise.io: [BroadcastJob]}
  rules:
    - {if: {/status/phase: running}, then: Progressing}

- kinds:
    apps.kruise.io: [CloneSet, DaemonSet, StatefulSet]
    game.kruise.io: [GameServerSet]

- kinds: {rollouts.kruise.io: [Rollout]}
  rules:
    - {if: {/status/phase: Progressing, /status/canaryStatus/currentStepState: StepPaused}, then: Suspended}

- kinds:
    camel.apache.org: [Integration]
    kubevirt.io: [VirtualMachine, VirtualMachineInstance]

- kinds: {sparkoperator.k8s.io: [SparkApplication]}
  rules:
    - {if: {/status/applicationState/state: [FAILED, SUBMISSION_FAILED]}, then: Degraded}
    - {if: {/status/applicationState/state: COMPLETED}, then: Healthy}
    - {if: {/status/applicationState/state: RUNNING, /status/executorState/*: RUNNING}, then: Healthy}

- kinds:
    serving.knative.dev: [Service, Configuration, Revision, Route, DomainMapping]
    eventing.knative.dev: [Broker, Trigger]
  # In Knative, Unknown is the wait and False is final.
  rules:
    - {if: {Ready: false}, then: Degraded}

- kinds: {operator.knative.dev: [KnativeServing, KnativeEventing]}

- kinds: {serving.kserve.io: [InferenceService]}
  rules:
    - {if: {/status/modelStatus/transitionStatus: [BlockedByFailedLoad, InvalidSpec]}, then: Degraded}

# Infrastructure

- kinds:
    pkg.crossplane.io: [Provider, Configuration, Function]
    apiextensions.crossplane.io: [CompositeResourceDefinition]

- kinds: {apiextensions.crossplane.io: [Composition, CompositionRevision, EnvironmentConfig]}
  passiveIf: {}

- kinds: {"*.crossplane.io": ["*"], "*.upbound.io": ["*"]}
  # These groups also hold plain configuration. What names a provider's configuration is managed.
  alwaysReports: false
  rules:
    - {if: {/spec/providerConfigRef: "*", Ready: ~, Synced: [~, true]}, then: Progressing, say: Waiting for the provider}

- kinds: {cluster.x-k8s.io: [Cluster, Machine, MachineDeployment, MachinePool, MachineSet]}
  # Probes fail as a matter of course while a cluster comes up.
  rules:
    - {if: {/status/phase: Failed}, then: Degraded}
    - {if: {/status/failureMessage: "*"}, then: Degraded}
    - {if: {Paused: true}, then: Suspended}
    - {if: {Available: false}, then: Progressing}

- kinds: {work.karmada.io: [ClusterResourceBinding, ResourceBinding]}
  rules:
    - {if: {/status/aggregatedStatus: ~}, then: Progressing, say: Waiting for its clusters to report}
    - {if: {/status/aggregatedStatus/*/health: Unhealthy}, then: Degraded}
    - {if: {/status/aggregatedStatus/*/applied: false}, then: Degraded}

- kinds: {core.cnrm.cloud.google.com: ["*"]}
  rules:
    - {if: {/status/healthy: false}, then: Degraded}

- kinds:
    "*.cnrm.cloud.google.com": ["*"]
    "*.services.k8s.aws": ["*"]
    pulumi.com: [Stack]
    services.cloud.sap.com: [ServiceBinding, ServiceInstance]

- kinds: {tower.ansible.com: [AnsibleJob]}
  rules:
    - {if: {/status/ansibleJobResult/status: successful}, then: Healthy}
    - {if: {/status/ansibleJobResult/status: [failed, error, canceled]}, then: Degraded}

# Delivery

- kinds: {source.toolkit.fluxcd.io: [HelmRepository]}
  suspendFlag: suspend
  passiveIf: {/spec/type: oci}

- kinds:
    source.toolkit.fluxcd.io: [Bucket, GitRepository, HelmChart, OCIRepository]
    kustomize.toolkit.fluxcd.io: [Kustomization]
    helm.toolkit.fluxcd.io: [HelmRelease]
    image.toolkit.fluxcd.io: [ImagePolicy, ImageRepository, ImageUpdateAutomation]
    notification.toolkit.fluxcd.io: [Receiver]
  suspendFlag: suspend

- kinds: {argoproj.io: [Rollout]}
  suspendFlag: paused
  rules:
    - if: {/metadata/annotations/rollout.argoproj.io~1workload-generation: {unlike: /status/workloadObservedGeneration}}
      then: Progressing
      say: Waiting for the controller to see the change to its workload
    - {if: {/status/phase: Healthy}, then: Healthy}
    - {if: {/status/pauseConditions: "*", /status/phase: ~}, then: Suspended, say: The rollout is paused}

- kinds: {argoproj.io: [AnalysisRun, Experiment]}
  rules:
    - {if: {/status/phase: Running}, then: Progressing}
    - {if: {/status/phase: Inconclusive}, then: Unknown}

- kinds: {argoproj.io: [ApplicationSet]}
  rules:
    - {if: {ResourcesUpToDate: false}, then: Degraded}

- kinds: {argoproj.io: [CronWorkflow]}
  suspendFlag: suspend
  rules:
    - {if: {SpecError: [~, false], SubmissionError: [~, false]}, then: Healthy, say: Scheduled}

- kinds: {argoproj.io: [EventBus, EventSource, Sensor]}

- kinds: {flagger.app: [Canary]}
  rules:
    - {if: {/status/phase: Initialized}, then: Healthy}

- kinds: {promoter.argoproj.io: [CommitStatus]}
  # Its phase is that of a commit, not its own.
  rules:
    - {if: {Ready: true}, then: Healthy}

- kinds: {promoter.argoproj.io: ["*CommitStatus", "*ScmProvider", ChangeTransferPolicy, GitRepository, PromotionStrategy, PullRequest]}
  rules:
    - {if: {Ready: false}, then: Degraded}
    - {if: {/status/environments/*/phase: failure}, then: Degraded}
    - {if: {/status/environments/*/phase: pending}, then: Progressing}
    - {if: {/status/proposed/dry/sha: {unlike: /status/active/dry/sha}}, then: Progressing, say: A change is being promoted}

- kinds: {lifecycle.keptn.sh: [KeptnAppVersion, KeptnEvaluation, KeptnTask, KeptnWorkloadInstance, KeptnWorkloadVersion]}

- kinds: {metrics.keptn.sh: [Analysis]}
  rules:
    - {if: {/status/warning: true}, then: Healthy}
    - {if: {/status/state: Completed, /status/pass: [~, false]}, then: Degraded, say: The analysis did not pass}

- kinds: {metrics.keptn.sh: [KeptnMetric]}
  rules:
    - {if: {/status/value: "*", /status/errMsg: ~}, then: Healthy}

# Monitoring

- kinds: {monitoring.coreos.com: [Alertmanager, Prometheus, PrometheusAgent, ThanosRuler]}

- kinds:
    coralogix.com: [Alert, RecordingRuleGroupSet]
    "*.k8s.elastic.co": [Agent, ApmServer, Beat, Elasticsearch, Kibana]

- kinds: {grafana.integreatly.org: [Grafana]}
  rules:
    - {if: {/status/stageStatus: failed}, then: Degraded}
    - {if: {/status/stage: complete, /status/stageStatus: success}, then: Healthy}
    - {if: {/status/stage: "*"}, then: Progressing}

- kinds: {grafana.integreatly.org: [GrafanaDashboard, GrafanaDatasource, GrafanaFolder]}
  rules:
    - {if: {/status/NoMatchingInstances: true}, then: Degraded}
    - {if: {/status/hash: "*", /status/conditions: ~}, then: Healthy, say: Applied}

- kinds: {kiali.io: [Kiali]}
  # In an Ansible operator, Running is about the playbook.
  rules:
    - {if: {Running.reason: Running, Failure: [~, false]}, then: Progressing}
