use crate::{
    Checks,
    Status::*,
    testing::{check, object},
};

#[test]
#[rustfmt::skip]
fn deployments() {
    check("apps/v1 Deployment", &[
        ("spec: {paused: true}", Suspended, "paused"),
        ("metadata: {generation: 2}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", Progressing, "generation 2"),
        ("metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}", Progressing, "generation 2"),
        ("status: {conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded, message: timed out}]}", Degraded, "timed out"),
        ("spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 1}", Progressing, "1 of 3 replicas are updated"),
        ("status: {conditions: [{type: ReplicaFailure, status: 'True', message: exceeded quota}]}", Progressing, "0 of 1 replicas are updated: exceeded quota"),
        ("spec: {replicas: 3}, status: {replicas: 4, updatedReplicas: 3, availableReplicas: 3}", Progressing, "1 of 4 replicas are old"),
        ("spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 1}", Progressing, "1 of 3 updated replicas are available"),
        ("spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 3}", Healthy, "3 of 3"),
        ("spec: {replicas: 0}", Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn stateful_sets() {
    check("apps/v1 StatefulSet", &[
        ("spec: {replicas: 0}", Progressing, "Waiting"),
        ("spec: {replicas: 2}, status: {observedGeneration: 1, readyReplicas: 1}", Progressing, "1 of 2 replicas are ready"),
        ("spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}}, status: {observedGeneration: 1, readyReplicas: 3, updatedReplicas: 1}", Progressing, "1 of 2"),
        ("spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}}, status: {observedGeneration: 1, readyReplicas: 3, updatedReplicas: 2, updateRevision: b}", Healthy, ""),
        ("spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 1, readyReplicas: 1, currentRevision: a, updateRevision: b}", Healthy, ""),
        ("status: {observedGeneration: 1, readyReplicas: 1, currentRevision: a, updateRevision: b}", Progressing, "new revision"),
    ]);
}

#[test]
#[rustfmt::skip]
fn daemon_sets_and_replica_sets() {
    check("apps/v1 DaemonSet", &[
        ("metadata: {generation: 1}", Progressing, "generation 1"),
        ("status: {desiredNumberScheduled: '2'}", Unknown, "desiredNumberScheduled must be a number"),
        ("spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 2}", Healthy, ""),
        ("status: {desiredNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2}", Progressing, "1 of 2 pods are updated"),
        ("status: {desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1}", Progressing, "available"),
        ("status: {desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}", Healthy, ""),
    ]);
    check("apps/v1 ReplicaSet", &[
        ("status: {conditions: [{type: ReplicaFailure, status: 'True', message: forbidden}]}", Degraded, "forbidden"),
        ("spec: {replicas: 2}, status: {availableReplicas: 1}", Progressing, "1 of 2"),
        ("spec: {replicas: 2}, status: {availableReplicas: 2}", Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn pods() {
    check("v1 Pod", &[
        ("status: {phase: Pending, containerStatuses: [{name: web, state: {waiting: {reason: ErrImagePull, message: not found}}}]}", Degraded, "Container web is in ErrImagePull: not found"),
        ("spec: {restartPolicy: Never}, status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}", Progressing, "ErrImagePull"),
        ("status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', message: no nodes}]}", Progressing, "no nodes"),
        ("status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", Healthy, ""),
        ("status: {phase: Running}", Progressing, "not yet ready"),
        ("status: {phase: Running, containerStatuses: [{name: web, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}", Degraded, "code 137: OOMKilled"),
        ("spec: {restartPolicy: Never}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", Progressing, ""),
        ("metadata: {annotations: {argocd.argoproj.io/ignore-restart-policy: 'true'}}, spec: {restartPolicy: Never}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", Healthy, ""),
        ("status: {phase: Succeeded}", Healthy, ""),
        ("status: {phase: Failed, initContainerStatuses: [{name: init, state: {terminated: {exitCode: 0}}}], containerStatuses: [{name: main, state: {terminated: {exitCode: 2}}}]}", Degraded, "container \"main\" failed with exit code 2"),
        ("status: {phase: Unknown}", Unknown, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn jobs_and_cron_jobs() {
    check("batch/v1 Job", &[
        ("status: {active: 1}", Progressing, "1 running"),
        ("status: {conditions: [{type: Complete, status: 'True'}]}", Healthy, ""),
        ("status: {conditions: [{type: Failed, status: 'True', reason: DeadlineExceeded}]}", Degraded, "DeadlineExceeded"),
        ("status: {conditions: [{type: Suspended, status: 'True'}]}", Suspended, ""),
        ("status: {active: 1, conditions: [{type: Suspended, status: 'False'}]}", Progressing, ""),
    ]);
    check("batch/v1 CronJob", &[
        ("", Healthy, "first run"),
        ("spec: {suspend: true}", Suspended, ""),
        ("status: {lastScheduleTime: '2026-01-02T00:00:00Z', active: [{}]}", Healthy, "running"),
        ("status: {lastScheduleTime: '2026-01-02T00:00:00Z', lastSuccessfulTime: '2026-01-02T00:00:09Z'}", Healthy, ""),
        ("status: {lastScheduleTime: '2026-01-02T00:00:00Z', lastSuccessfulTime: '2026-01-01T00:00:09Z'}", Degraded, "2026-01-02"),
    ]);
}

#[test]
#[rustfmt::skip]
fn networking_and_storage() {
    check("v1 Service", &[
        ("spec: {type: ClusterIP}", Healthy, ""),
        ("spec: {type: LoadBalancer}", Progressing, "address"),
        ("spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}", Healthy, ""),
    ]);
    check("networking.k8s.io/v1 Ingress", &[("", Progressing, "address")]);
    check("v1 PersistentVolumeClaim", &[
        ("status: {phase: Pending}", Progressing, ""),
        ("status: {phase: Bound}", Healthy, ""),
        ("status: {phase: Lost}", Degraded, ""),
        ("", Unknown, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn autoscalers_and_budgets() {
    check("autoscaling/v2 HorizontalPodAutoscaler", &[
        ("", Progressing, ""),
        ("status: {conditions: [{type: AbleToScale, status: 'True'}]}", Healthy, ""),
        ("status: {conditions: [{type: AbleToScale, status: 'True'}, {type: ScalingActive, status: 'False', reason: FailedGetResourceMetric}]}", Degraded, "FailedGetResourceMetric"),
    ]);
    check("autoscaling/v1 HorizontalPodAutoscaler", &[
        (r#"metadata: {annotations: {autoscaling.alpha.kubernetes.io/conditions: '[{"type": "AbleToScale", "status": "True"}]'}}"#, Healthy, ""),
    ]);
    check("policy/v1 PodDisruptionBudget", &[
        ("", Progressing, ""),
        ("metadata: {generation: 1}, status: {disruptionsAllowed: 0}", Progressing, ""),
        ("status: {conditions: [{type: DisruptionAllowed, status: 'False', reason: InsufficientPods}]}", Healthy, ""),
        ("status: {conditions: [{type: DisruptionAllowed, status: 'False', reason: SyncFailed}]}", Degraded, "SyncFailed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn extensions_of_the_api() {
    check("apiextensions.k8s.io/v1 CustomResourceDefinition", &[
        ("", Progressing, ""),
        ("status: {conditions: [{type: NamesAccepted, status: 'True'}, {type: Established, status: 'False'}]}", Progressing, ""),
        ("status: {conditions: [{type: NamesAccepted, status: 'False', message: already in use}]}", Degraded, "already in use"),
        ("status: {conditions: [{type: Established, status: 'True'}]}", Healthy, ""),
    ]);
    check("apiregistration.k8s.io/v1 APIService", &[
        ("status: {conditions: [{type: Available, status: 'False', reason: MissingEndpoints}]}", Progressing, "MissingEndpoints"),
        ("status: {conditions: [{type: Available, status: 'True'}]}", Healthy, ""),
    ]);
    check("argoproj.io/v1alpha1 Workflow", &[
        ("", Progressing, ""),
        ("status: {phase: Succeeded}", Healthy, ""),
        ("status: {phase: Error, message: no such template}", Degraded, "no such template"),
    ]);
}

#[test]
#[rustfmt::skip]
fn deletion_is_progress_unless_the_hook_finalizer_holds_it_up() {
    check("v1 ConfigMap", &[("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [example.com/keep]}", Progressing, "example.com/keep")]);
    check("v1 Pod", &[("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [argocd.argoproj.io/hook-finalizer]}, status: {phase: Succeeded}", Healthy, "")]);
}

#[test]
fn other_kinds_of_kubernetes_have_no_health() {
    for kind in ["v1 ConfigMap", "v1 Namespace", "v1 PersistentVolume", "flowcontrol.apiserver.k8s.io/v1 FlowSchema"] {
        assert_eq!(Checks::default().assess(&object(kind, "status: {phase: Failed}")), None);
    }
}
