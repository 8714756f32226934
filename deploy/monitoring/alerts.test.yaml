# Every alert fires for its cause, and not for the harmless series beside it.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'swell_nats_connected{instance="cut"}', values: 0x60}
      - {series: 'swell_nats_connected{instance="blip"}', values: 1x57 0 0 0}
      - {series: 'swell_nats_storing{instance="full"}', values: 0x60}
      - {series: 'swell_nats_storing{instance="blip"}', values: 1x59 0}
      - {series: 'swell_hub_watch_current{resource="secrets"}', values: 0x60}
      - {series: 'swell_hub_watch_current{resource="configmaps"}', values: 1x57 0 0 0}
      - {series: swell_status_writable, values: 1x30 0x29}
      - {series: 'argocd_cluster_connection_status{server="far"}', values: 0x60}
      - {series: 'argocd_cluster_connection_status{server="near"}', values: 1x60}
      - {series: 'swell_lease_changes_total{server="far", change="lost"}', values: 0+1x60}
      - {series: 'swell_lease_changes_total{server="near", change="lost"}', values: 0x50 1x9}
      - {series: 'swell_queue_oldest_seconds{name="app_render"}', values: 0+60x60}
      - {series: 'swell_queue_oldest_seconds{name="app_status"}', values: 20x60}
      - {series: 'argocd_git_request_total{repo="gone", request_type="ls-remote"}', values: 0+2x60}
      - {series: 'argocd_git_lsremote_fail_total{repo="gone"}', values: 0+2x60}
      - {series: 'argocd_git_request_total{repo="shaky", request_type="ls-remote"}', values: 0+2x60}
      - {series: 'argocd_git_lsremote_fail_total{repo="shaky"}', values: 0+1x60}
      - {series: 'swell_commit_to_healthy_seconds_bucket{project="slow", le="600"}', values: 0+1x60}
      - {series: 'swell_commit_to_healthy_seconds_bucket{project="slow", le="1800"}', values: 0+2x60}
      - {series: 'swell_commit_to_healthy_seconds_bucket{project="slow", le="+Inf"}', values: 0+2x60}
      - {series: 'swell_commit_to_healthy_seconds_bucket{project="quick", le="600"}', values: 0+2x60}
      - {series: 'swell_commit_to_healthy_seconds_bucket{project="quick", le="+Inf"}', values: 0+2x60}
      - {series: swell_notifications_dropped_total, values: 0x50 1x9}
      - {series: swell_notifications_settings_problems, values: 0x30 2x29}
      - {series: 'argocd_app_info{name="sick", health_status="Degraded", sync_status="Synced"}', values: 1x60}
      - {series: 'argocd_app_info{name="manual", autosync_enabled="false", sync_status="OutOfSync"}', values: 1x60}
      # A change of its other labels does not start the wait again.
      - {series: 'argocd_app_info{name="late", autosync_enabled="true", sync_status="OutOfSync"}', values: 1x45 stale}
      - {series: 'argocd_app_info{name="late", autosync_enabled="true", sync_status="Unknown"}', values: _x46 1x14}
    promql_expr_test:
      - expr: count by (alertname, instance, server, name, repo, project, resource) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="SwellWithoutNats", instance="cut"}', value: 1}
          - {labels: '{alertname="SwellNatsStalled", instance="full"}', value: 1}
          - {labels: '{alertname="SwellHubWatchStale", resource="secrets"}', value: 1}
          - {labels: '{alertname="SwellStatusRefused"}', value: 1}
          - {labels: '{alertname="SwellClusterUnreachable", server="far"}', value: 1}
          - {labels: '{alertname="SwellLeaseUnstable", server="far"}', value: 1}
          - {labels: '{alertname="SwellQueueStuck", name="app_render"}', value: 1}
          - {labels: '{alertname="SwellRepositoryUnreachable", repo="gone"}', value: 1}
          - {labels: '{alertname="SwellDeploymentsSlow", project="slow"}', value: 1}
          - {labels: '{alertname="SwellNotificationsDropped"}', value: 1}
          - {labels: '{alertname="SwellNotificationSettings"}', value: 1}
          - {labels: '{alertname="SwellApplicationDegraded", name="sick"}', value: 1}
          - {labels: '{alertname="SwellApplicationOutOfSync", name="late"}', value: 1}
      - expr: ALERTS{alertstate="firing", alertname=~"SwellNotification.*"}
        eval_time: 30m
        exp_samples: []
    alert_rule_test:
      - {alertname: SwellDown, eval_time: 1h}
      - alertname: SwellDown
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No Swell process can be scraped.}
