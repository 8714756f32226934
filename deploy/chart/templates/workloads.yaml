{{- range $name, $component := include "swell.components" . | fromYaml }}
{{- $own := get $.Values $component.values }}
{{- $it := list $ $name }}
{{- $any := include "swell.anyAddress" $ }}
{{- $hasChecks := and (eq $name "shard") (or $.Values.checks.files $.Values.checks.volume) }}
{{- $sidecars := list }}
{{- range $.Values.plugins.sidecars }}
{{- if or (eq $name "renderer") (and (eq $name "repo-watcher") .gitCredentials) }}
{{- $sidecars = append $sidecars (omit . "gitCredentials") }}
{{- end }}
{{- end }}
{{- $isScaled := and (eq $name "renderer") $.Values.renderer.autoscaling.enabled }}
{{- $isArgoServer := and (eq $name "gateway") $.Values.gateway.replacesArgoServer }}
---
apiVersion: apps/v1
kind: Deployment
{{- /* A Deployment's selector cannot change, so with other labels it is another Deployment. */}}
metadata: {{- include "swell.metadata" (ternary (list $ "gateway-as-argocd") $it $isArgoServer) | nindent 2 }}
spec:
  {{- if not $isScaled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {{ include "swell.selector" $it }}}
  template:
    metadata:
      labels: {{ include "swell.selector" $it }}
      {{- if or $.Values.spoke.credentials $hasChecks }}
      # New credentials or checks must start new Pods.
      annotations:
        {{- with $.Values.spoke.credentials }}
        swell.cd/credentials: {{ sha256sum . | quote }}
        {{- end }}
        {{- if $hasChecks }}
        swell.cd/checks: {{ toJson $.Values.checks | sha256sum | quote }}
        {{- end }}
      {{- end }}
    spec:
      {{- include "swell.pod" $it | nindent 6 }}
      serviceAccountName: {{ $.Release.Name }}-{{ $name }}
      # A renderer may not reach DNS, which would be a way out. It is told NATS's address in a variable.
      enableServiceLinks: {{ eq $name "renderer" }}
      terminationGracePeriodSeconds: 40
      {{- if and $sidecars $.Values.plugins.serverImage }}
      initContainers:
        - name: copy-plugin-server
          image: {{ quote $.Values.plugins.serverImage }}
          command: [cp, /usr/local/bin/argocd, /var/run/argocd/argocd-cmp-server]
          {{ include "swell.confined" $ }}
          volumeMounts: [{name: plugin-server, mountPath: /var/run/argocd}]
      {{- end }}
      containers:
        {{- range $index, $service := $component.services }}
        {{- $port := add 8080 (mul 10 $index) }}
        - name: {{ $service }}
          image: {{ include "swell.image" $ }}
          args: [serve, {{ $service }}]
          env:
            - {{ include "swell.credentials" $ | indent 14 | trim }}
            - {name: SWELL_NAMESPACE, value: {{ $.Release.Namespace | quote }}}
            - {name: SWELL_STATE_DIR, value: /state}
            - {name: TMPDIR, value: /tmp}
            - {name: HOME, value: /tmp}
            - {name: SWELL_LISTEN, value: "{{ $any }}:{{ $port }}"}
            {{- if eq $.Values.mode "spoke" }}
            - {name: SWELL_NATS, value: "tls://{{ required "set spoke.hubAddress to HOST:PORT of the hub's NATS" $.Values.spoke.hubAddress }}"}
            {{- else }}
            {{- $host := print $.Release.Name "-nats" }}
            {{- if eq $service "renderer" }}
            {{- $host = printf (ternary "[$(%s_SERVICE_HOST)]" "$(%s_SERVICE_HOST)" $.Values.ipv6) ($host | upper | replace "-" "_") }}
            {{- end }}
            - {name: SWELL_NATS, value: "tls://{{ $host }}:4222"}
            - {name: SWELL_NATS_REPLICAS, value: {{ quote $.Values.nats.replicas }}}
            - {name: SWELL_SPOKES, value: "true"}
            {{- end }}
            {{- if eq $name "shard" }}
            - {name: SWELL_APPLIER_ADDR, value: "127.0.0.1:8082"}
            - {name: SWELL_HEALTH_ASSESSOR_ADDR, value: "127.0.0.1:8083"}
            {{- else if eq $name "repo-watcher" }}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SWELL_REPO_WATCHER_ADDR, value: "[$(POD_IP)]:8081"}
            {{- else if eq $name "renderer" }}
            - {name: SWELL_RENDER_WORKERS, value: {{ $own.workers | quote }}}
            - {name: SWELL_PLUGIN_SIDECARS, value: {{ len $sidecars | quote }}}
            {{- else if eq $name "gateway" }}
            - {name: SWELL_TLS_LISTEN, value: "{{ $any }}:8443"}
            - {name: SWELL_METRICS_LISTEN, value: "{{ $any }}:8084"}
            {{- if $isArgoServer }}
            - {name: SWELL_TLS_ON_LISTEN, value: "true"}
            {{- end }}
            {{- end }}
            {{- if and $hasChecks (eq $service "health-assessor") }}
            - {name: SWELL_CHECKS, value: {{ print "/checks/" $.Values.checks.path | clean | quote }}}
            {{- end }}
            {{- range concat $.Values.env ($own.env | default list) }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: {{ $service }}, containerPort: {{ $port }}}
            {{- if eq $name "repo-watcher" }}
            - {name: grpc, containerPort: 8081}
            {{- else if eq $name "gateway" }}
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 8084}
            {{- end }}
          # Liveness asks nothing of NATS or the hub: a shard that is cut off must go on healing.
          livenessProbe: {httpGet: {path: /healthz, port: {{ $port }}}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: {{ $port }}}, periodSeconds: 5, timeoutSeconds: 5}
          {{- if eq $name "renderer" }}
          # If it started before NATS's Service existed, a restart gives it the address.
          startupProbe: {httpGet: {path: /readyz, port: {{ $port }}}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 60}
          {{- else if eq $name "gateway" }}
          # It goes on answering until load balancers have dropped it.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          {{- end }}
          resources: {{ toJson $own.resources }}
          {{ include "swell.confined" $ }}
          volumeMounts:
            - {name: {{ $service }}-state, mountPath: /state}
            - {name: {{ $service }}-tmp, mountPath: /tmp}
            {{- if $sidecars }}
            - {name: plugin-sockets, mountPath: /home/argocd/cmp-server/plugins}
            {{- end }}
            {{- if and $hasChecks (eq $service "health-assessor") }}
            - {name: checks, mountPath: /checks, readOnly: true}
            {{- end }}
            {{- if not (has $service (list "renderer" "planner")) }}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
        {{- end }}
        {{- range $sidecars }}
        - {{ include "swell.sidecar" (list $ .) }}
        {{- end }}
      volumes:
        {{- if $sidecars }}
        - {name: plugin-sockets, emptyDir: {}}
        - {name: plugin-server, emptyDir: {}}
        {{- range $sidecars }}
        - {name: plugin-{{ .name }}-tmp, emptyDir: {}}
        {{- end }}
        {{- range $.Values.plugins.volumes }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
        {{- range $component.services }}
        - {name: {{ . }}-state, emptyDir: {}}
        - {name: {{ . }}-tmp, emptyDir: {}}
        {{- end }}
        {{- if and $hasChecks $.Values.checks.files }}
        - name: checks
          configMap:
            name: {{ $.Release.Name }}-checks
            items:
              {{- range $path, $_ := $.Values.checks.files }}
              - {key: {{ sha256sum $path | quote }}, path: {{ quote $path }}}
              {{- end }}
        {{- else if $hasChecks }}
        - {{ merge (dict "name" "checks") $.Values.checks.volume | toJson }}
        {{- end }}
        {{- if ne $name "renderer" }}
        {{- include "swell.account" $ | nindent 8 }}
        {{- end }}
{{- include "swell.budget" (list $ $name (ternary $.Values.renderer.autoscaling.maxReplicas $own.replicas $isScaled)) }}
{{- if $isScaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "swell.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-renderer}
  minReplicas: {{ $own.autoscaling.minReplicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $own.autoscaling.cpuUtilization }}}}
{{- end }}
{{- end }}
