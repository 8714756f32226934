# Prometheus alert rules. alerts.test.yaml tests them: promtool test rules alerts.test.yaml
groups:
  - name: swell
    rules:
      - alert: SwellDown
        expr: absent(swell_nats_connected)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Swell process can be scraped.
      - alert: SwellWithoutNats
        expr: swell_nats_connected == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach NATS, so new commits are not deployed."
      - alert: SwellNatsStalled
        expr: swell_nats_storing == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "NATS does not store what {{ $labels.instance }} writes, so new commits are not deployed. Check its disk."
      - alert: SwellHubWatchStale
        expr: min by (resource) (swell_hub_watch_current) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Swell cannot watch the hub's {{ $labels.resource }}, so it misses changes to them."
      - alert: SwellStatusRefused
        expr: min(swell_status_writable) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The hub refuses the status of an Application. See the Events with the reason StatusNotWritten.
      - alert: SwellClusterUnreachable
        expr: min by (server) (argocd_cluster_connection_status) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} cannot be reached, or has no shard."
      - alert: SwellLeaseUnstable
        expr: sum by (server) (increase(swell_lease_changes_total{change="lost"}[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Shards keep losing the Lease of {{ $labels.server }}. Check its API server, and the shards' CPU."
      - alert: SwellQueueStuck
        expr: max by (name) (swell_queue_oldest_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest entry of the queue {{ $labels.name }} has waited for over five minutes."
      - alert: SwellRepositoryUnreachable
        expr: >-
          sum by (repo) (rate(argocd_git_lsremote_fail_total[10m]))
          / sum by (repo) (rate(argocd_git_request_total{request_type="ls-remote"}[10m])) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.repo }} cannot be read."
      - alert: SwellDeploymentsSlow
        expr: histogram_quantile(0.9, sum by (project, le) (rate(swell_commit_to_healthy_seconds_bucket[1h]))) > 600
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "In project {{ $labels.project }}, over a tenth of changes take over ten minutes to be healthy."
      - alert: SwellNotificationsDropped
        expr: sum(increase(swell_notifications_dropped_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Notifications were given up. See the Events with the reason NotificationDropped.
      - alert: SwellNotificationSettings
        expr: max(swell_notifications_settings_problems) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Part of argocd-notifications-cm is wrong or not honoured. See the notifier's log.

  - name: swell-applications
    rules:
      - alert: SwellApplicationDegraded
        expr: max by (namespace, name, project) (argocd_app_info{health_status="Degraded"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is Degraded. Run: swell why {{ $labels.name }}"
      - alert: SwellApplicationOutOfSync
        expr: max by (namespace, name, project) (argocd_app_info{autosync_enabled="true", sync_status!="Synced"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} syncs by itself, but is not Synced. Run: swell why {{ $labels.name }}"
