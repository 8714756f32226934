use crate::{
    Checks,
    Status::*,
    testing::{check, configured, object},
};

const UNKNOWN: &str = "db.example/v1 Cluster";

#[test]
#[rustfmt::skip]
fn a_summary_condition_is_read_with_its_reason() {
    check(UNKNOWN, &[
        ("status: {conditions: [{type: Ready, status: 'True'}]}", Healthy, "Ready is True"),
        ("status: {conditions: [{type: Available, status: true}]}", Healthy, ""),
        ("status: {conditions: [{type: Ready, status: Unknown}]}", Progressing, ""),
        ("status: {conditions: [{type: Ready, status: 'False', reason: PodsNotReady}]}", Progressing, "PodsNotReady"),
        ("status: {conditions: [{type: Ready, status: 'False', reason: Provisioning, message: last try failed}]}", Progressing, ""),
        ("status: {conditions: [{type: Ready, status: 'False', reason: SecretNotFound, message: no secret db}]}", Degraded, "no secret db"),
        ("status: {conditions: [{type: Ready, status: 'False', message: unable to connect}]}", Degraded, ""),
        ("status: {conditions: [{type: Ready, status: 'False', severity: Error}]}", Degraded, ""),
        ("status: {conditions: [{type: Ready, status: 'False', severity: Info, reason: ProbeFailed}]}", Progressing, ""),
        ("status: {conditions: [{type: Ready, status: 'False', reason: Hibernated}]}", Suspended, ""),
        ("status: {conditions: [{type: Ready, status: 'True'}, {type: Ready, status: 'False'}]}", Progressing, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn ready_is_not_enough_when_something_else_objects() {
    let ready = |others: &str, rest: &str| format!("status: {{conditions: [{{type: Ready, status: 'True'}}, {others}], {rest}}}");
    check(UNKNOWN, &[
        (&ready("{type: Degraded, status: 'True', message: one member is down}", ""), Degraded, "one member is down"),
        (&ready("{type: Synced, status: 'False', reason: ReconcileError}", ""), Degraded, ""),
        (&ready("{type: Reconciling, status: 'True'}", ""), Progressing, ""),
        (&ready("{type: RollingOut, status: 'True'}", ""), Progressing, ""),
        (&ready("{type: ReconciliationPaused, status: 'True'}", ""), Suspended, ""),
        (&ready("", "phase: Upgrading"), Progressing, "phase is Upgrading"),
        (&format!("spec: {{replicas: 3}}, {}", ready("", "readyReplicas: 2")), Progressing, "2 of 3 replicas are ready"),
        (&ready("{type: Progressing, status: 'True', reason: NewReplicaSetAvailable}", ""), Healthy, ""),
        (&ready("{type: Stalled, status: 'False'}, {type: NoErrors, status: 'True'}, {type: Warning, status: 'True'}", ""), Healthy, ""),
        (&ready("{type: LastBackupSucceeded, status: 'False', reason: BackupFailed}", "error: long ago"), Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_status_of_an_earlier_spec_does_not_count() {
    check(UNKNOWN, &[
        ("metadata: {generation: 2}, status: {observedGeneration: 1, phase: Ready}", Progressing, "generation 2"),
        ("metadata: {generation: 2}, status: {observedGeneration: '1', phase: Failed}", Progressing, "generation 2"),
        ("metadata: {generation: 2}, status: {observedGeneration: 2, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", Progressing, ""),
        ("metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [{type: Ready, status: 'False', reason: BuildFailed, observedGeneration: 2}]}", Degraded, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn phases_flags_and_counters() {
    check(UNKNOWN, &[
        ("status: {phase: Running}", Healthy, ""),
        ("status: {state: NOT_READY}", Progressing, ""),
        ("status: {phase: CrashLoopBackOff, message: exit 1}", Degraded, "phase is CrashLoopBackOff: exit 1"),
        ("status: {phase: Waiting for the instances to become active}", Progressing, ""),
        ("status: {phase: Running, health: red}", Degraded, ""),
        ("status: {deploymentState: {state: STOPPED}}", Suspended, ""),
        ("status: {ready: false}", Progressing, ""),
        ("status: {ready: false, error: {message: no such volume}}", Degraded, "no such volume"),
        ("status: {conditions: []}", Progressing, ""),
        ("status: {conditions: [{type: Complete, status: 'True', reason: JobFailed}]}", Degraded, ""),
        ("spec: {suspend: true}, status: {phase: Ready}", Suspended, "spec.suspend is true"),
        ("spec: {replicas: 2}, status: {readyReplicas: 2, updatedReplicas: 2}", Healthy, "2 of 2"),
        ("spec: {replicas: 4, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {readyReplicas: 4, updatedReplicas: 2}", Suspended, "partition"),
    ]);
    check("db.example/v1 SchemaMigration", &[("status: {phase: Running}", Progressing, "")]);
}

#[test]
#[rustfmt::skip]
fn an_unknown_kinds_parts_and_unread_conditions_count() {
    check(UNKNOWN, &[
        ("status: {phase: Ready, members: [{state: Running}, {state: Crashed}]}", Degraded, "members.state is Crashed"),
        ("status: {phase: Ready, storage: {health: DISK_WARN}}", Degraded, "storage.health is DISK_WARN"),
        ("status: {phase: Ready, backups: [{state: Failed}], lastSwitchover: {state: Failed}}", Healthy, ""),
        ("status: {phase: Ready, members: [{applied: false}]}", Degraded, "members.applied is false"),
        ("status: {phase: Creating, members: [{applied: false}]}", Progressing, ""),
        ("status: {phase: Ready, conditions: [{type: Draining, status: 'True', reason: LeaseExpired}]}", Progressing, ""),
        ("status: {phase: Ready, conditions: [{type: Streaming, status: 'True', reason: Connected}]}", Healthy, ""),
        ("status: {conditions: [{type: Reachable, status: 'False'}]}", Progressing, "Reachable is False"),
        ("status: {parents: []}", Progressing, "accept"),
        ("spec: {paused: true}, status: {members: 3}", Suspended, "spec.paused"),
    ]);
    check("db.example/v1 Backup", &[("status: {phase: Completed, tries: [{state: Failed}]}", Healthy, "")]);
}

#[test]
fn an_unknown_kind_that_says_nothing_of_health_holds_nothing_up() {
    for body in [
        "",
        "status: {}",
        "spec: {suspend: true}",
        "status: {phase: Lukewarm}",
        "status: {conditions: [{type: Active, status: 'True'}]}",
        "status: {conditions: [{type: RecommendationProvided, status: 'True'}]}",
        "status: {conditions: [{type: SourcesUnhealthy, status: 'False'}]}",
        "metadata: {generation: 2}, status: {observedGeneration: 1}",
        "status: {observedGeneration: 1, conditions: []}",
    ] {
        assert_eq!(Checks::default().assess(&object(UNKNOWN, body)), None, "{body}");
    }
    assert_eq!(Checks::default().assess(&object("aws.upbound.io/v1beta1 ProviderConfig", "")), None);
}

#[test]
fn a_kind_that_is_known_to_report_is_waited_for() {
    for kind in [
        "cert-manager.io/v1 Certificate",
        "clickhouse.com/v1alpha1 ClickHouseCluster",
        "cluster.x-k8s.io/v1beta2 Cluster",
        "external-secrets.io/v1 ExternalSecret",
        "gateway.networking.k8s.io/v1 HTTPRoute",
        "helm.toolkit.fluxcd.io/v2 HelmRelease",
        "kafka.strimzi.io/v1beta2 Kafka",
        "keda.sh/v1alpha1 ScaledObject",
        "mongodbcommunity.mongodb.com/v1 MongoDBCommunity",
        "monitoring.coreos.com/v1 Prometheus",
        "postgresql.cnpg.io/v1 Cluster",
        "serving.knative.dev/v1 Service",
        "argoproj.io/v1alpha1 Rollout",
    ] {
        check(kind, &[("", Progressing, "Waiting for its operator")]);
    }
    check(
        "s3.aws.upbound.io/v1beta1 Bucket",
        &[("spec: {providerConfigRef: {name: default}}", Progressing, "provider")],
    );
}

#[test]
fn conventions_can_be_turned_off() {
    let checks = configured(&[("swell.health.conventions", "false")]);
    assert_eq!(checks.assess(&object(UNKNOWN, "status: {phase: Failed}")), None);
    assert_eq!(checks.assess(&object("kafka.strimzi.io/v1beta2 Kafka", "")), None);
    assert_eq!(checks.assess(&object("batch/v1 Job", "")).unwrap().status, Progressing);
}

#[test]
#[rustfmt::skip]
fn databases_and_queues() {
    check("kafka.strimzi.io/v1beta2 Kafka", &[
        ("status: {conditions: [{type: Warning, status: 'True', reason: KafkaStorage}, {type: Ready, status: 'True'}]}", Healthy, ""),
        ("status: {conditions: [{type: NotReady, status: 'True', reason: TimeoutException, message: Exceeded timeout}]}", Progressing, "Exceeded timeout"),
        ("status: {conditions: [{type: NotReady, status: 'True', reason: InvalidResourceException}]}", Degraded, ""),
        ("status: {conditions: [{type: ReconciliationPaused, status: 'True'}]}", Suspended, ""),
    ]);
    check("kafka.strimzi.io/v1beta2 KafkaNodePool", &[("status: {conditions: [], nodeIds: [0]}", Healthy, "")]);
    check("mongodbcommunity.mongodb.com/v1 MongoDBCommunity", &[
        ("status: {phase: Pending}", Progressing, ""),
        ("status: {phase: Running}", Healthy, ""),
        ("status: {phase: Failed, message: no password}", Degraded, "no password"),
    ]);
    check("clickhouse.com/v1alpha1 ClickHouseCluster", &[
        ("status: {status: InProgress}", Progressing, ""),
        ("status: {status: Completed}", Healthy, ""),
        ("status: {conditions: [{type: Ready, status: 'True'}, {type: Healthy, status: 'False', reason: ReplicasNotReady}]}", Progressing, ""),
        ("status: {currentRevision: a, updateRevision: b, conditions: [{type: Ready, status: 'True'}]}", Progressing, "Updating"),
        ("status: {currentRevision: b, updateRevision: b, conditions: [{type: Ready, status: 'True'}]}", Healthy, ""),
    ]);
    check("postgresql.cnpg.io/v1 Cluster", &[
        ("status: {phase: Setting up primary}", Progressing, ""),
        ("status: {phase: Cluster in healthy state, conditions: [{type: Ready, status: 'True'}, {type: ContinuousArchiving, status: 'True'}]}", Healthy, ""),
        ("status: {phase: Cluster in healthy state, conditions: [{type: cnpg.io/hibernation, status: 'True'}]}", Suspended, ""),
    ]);
    check("cassandra.rook.io/v1alpha1 Cluster", &[
        ("status: {racks: {a: {members: 1, readyMembers: 1}, b: {members: 3}}}", Progressing, "readyMembers is 0 of 3"),
        ("status: {racks: {a: {members: 1, readyMembers: 1}}}", Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn routes_are_judged_by_their_present_parents() {
    let parent = |generation, accepted| format!("{{conditions: [{{type: Accepted, status: '{accepted}', reason: NoMatchingParent, observedGeneration: {generation}}}]}}");
    let route = |parents: &[String]| format!("metadata: {{generation: 2}}, status: {{parents: [{}]}}", parents.join(", "));
    check("gateway.networking.k8s.io/v1 HTTPRoute", &[
        (&route(&[parent(2, "True"), parent(2, "False")]), Degraded, "NoMatchingParent"),
        (&route(&[parent(2, "True"), parent(1, "False")]), Healthy, ""),
        (&route(&[parent(1, "True")]), Progressing, "generation 2"),
    ]);
}

#[test]
#[rustfmt::skip]
fn platforms() {
    check("cert-manager.io/v1 Certificate", &[
        ("status: {conditions: [{type: Ready, status: 'False', reason: Expired}, {type: Issuing, status: 'True'}]}", Progressing, ""),
        ("status: {conditions: [{type: Ready, status: 'False', reason: DoesNotExist}, {type: Issuing, status: 'False', reason: Failed}]}", Degraded, ""),
    ]);
    check("keda.sh/v1alpha1 ScaledObject", &[
        ("status: {conditions: [{type: Ready, status: 'True'}, {type: Active, status: 'False'}, {type: Paused, status: Unknown}]}", Healthy, ""),
        ("status: {conditions: [{type: Ready, status: 'True'}, {type: Fallback, status: 'True'}]}", Degraded, ""),
    ]);
    check("cluster.x-k8s.io/v1beta2 Cluster", &[
        ("status: {phase: Provisioned, conditions: [{type: Available, status: 'False'}, {type: RemoteConnectionProbe, status: 'False', reason: ProbeFailed}]}", Progressing, ""),
        ("status: {phase: Provisioned, conditions: [{type: Available, status: 'True'}, {type: Paused, status: 'False'}]}", Healthy, ""),
    ]);
    check("source.toolkit.fluxcd.io/v1 HelmRepository", &[
        ("metadata: {generation: 1}, spec: {type: oci}, status: {observedGeneration: -1}", Healthy, ""),
        ("metadata: {generation: 1}, status: {observedGeneration: -1}", Progressing, ""),
    ]);
    check("monitoring.coreos.com/v1 Prometheus", &[("status: {conditions: [{type: Available, status: Degraded}]}", Progressing, "")]);
    check("serving.knative.dev/v1 Service", &[("status: {conditions: [{type: Ready, status: 'False', reason: RevisionMissing}]}", Degraded, "")]);
    check("argoproj.io/v1alpha1 Rollout", &[
        ("status: {phase: Paused, message: CanaryPauseStep}", Suspended, "CanaryPauseStep"),
        ("metadata: {annotations: {rollout.argoproj.io/workload-generation: '2'}}, status: {phase: Healthy, workloadObservedGeneration: '1'}", Progressing, "workload"),
    ]);
}
