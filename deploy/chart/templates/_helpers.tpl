{{/* The components of this release, each with the services that are its containers. */}}
{{- define "swell.components" -}}
shard: {values: shard, services: [health-assessor, applier, planner]}
{{- if eq .Values.mode "hub" }}
controller: {values: controller, services: [controller]}
generator: {values: generator, services: [generator]}
repo-watcher: {values: repoWatcher, services: [repo-watcher]}
renderer: {values: renderer, services: [renderer]}
notifier: {values: notifier, services: [notifier]}
gateway: {values: gateway, services: [gateway]}
{{- if .Values.hydrator.enabled }}
hydrator: {values: hydrator, services: [hydrator]}
{{- end }}
{{- else if ne .Values.mode "spoke" }}
{{- fail (printf "mode is %q: set it to hub or spoke" .Values.mode) }}
{{- end }}
{{- end }}

{{/* These four take (list $ COMPONENT). */}}
{{- define "swell.labels" -}}
{{- dict "app.kubernetes.io/name" "swell" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson -}}
{{- end }}

{{/* The labels of a component's Pods. */}}
{{- define "swell.selector" -}}
{{- $labels := include "swell.labels" . | fromJson }}
{{- if and (eq (last .) "gateway") (first .).Values.gateway.replacesArgoServer }}
{{- $labels = set $labels "app.kubernetes.io/name" "argocd-server" }}
{{- end }}
{{- toJson $labels -}}
{{- end }}

{{- define "swell.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{ include "swell.labels" . }}
{{- end }}

{{- define "swell.pod" -}}
{{- $values := (first .).Values -}}
# Tokens are mounted only into the containers that need one.
automountServiceAccountToken: false
securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {{ include "swell.selector" . }}}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "swell.confined" -}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{- define "swell.image" -}}
{{- required "set image to one that you built from deploy/Dockerfile" .Values.image | quote -}}
{{- end }}

{{- define "swell.anyAddress" -}}
{{- ternary "[::]" "0.0.0.0" .Values.ipv6 -}}
{{- end }}

{{/* The variable that every service's keys come from. */}}
{{- define "swell.credentials" -}}
{{- if eq .Values.mode "hub" -}}
name: SWELL_SECRET
valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | default (print .Release.Name "-secret") | quote }}, key: secret}}
{{- else -}}
name: SWELL_SPOKE
valueFrom: {secretKeyRef: {name: {{ .Values.spoke.existingSecret | default (print .Release.Name "-secret") | quote }}, key: credentials}}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT REPLICAS). With one replica, a budget would only block the draining of its node. */}}
{{- define "swell.budget" -}}
{{- if gt (int (last .)) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "swell.metadata" (initial .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ include "swell.selector" (initial .) }}}
{{- end }}
{{- end }}

{{/* The volume that holds the token of the Pod's ServiceAccount. */}}
{{- define "swell.account" -}}
- name: account
  projected:
    sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3600}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
{{- end }}
