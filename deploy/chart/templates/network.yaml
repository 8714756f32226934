{{- if .Values.networkPolicy.enabled }}
{{- range $name, $component := include "swell.components" . | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "swell.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ include "swell.selector" (list $ $name) }}}
  # The others dial API servers, repositories or chat, whose addresses the chart cannot know.
  policyTypes: [Ingress{{ if eq $name "renderer" }}, Egress{{ end }}]
  ingress:
    {{- with $.Values.networkPolicy.monitoringFrom }}
    - from: {{ toJson . }}
      ports:
        {{- range $component.services }}
        - port: {{ ternary "metrics" . (eq . "gateway") }}
        {{- end }}
    {{- end }}
    {{- if eq $name "gateway" }}
    - ports: [{port: 8080}, {port: 8443}]
    {{- else if eq $name "repo-watcher" }}
    - from:
        - podSelector: {matchLabels: {{ include "swell.selector" (list $ "renderer") }}}
        - podSelector: {matchLabels: {{ include "swell.selector" (list $ "generator") }}}
        {{- if $.Values.hydrator.enabled }}
        - podSelector: {matchLabels: {{ include "swell.selector" (list $ "hydrator") }}}
        {{- end }}
      ports: [{port: 8081}]
    {{- end }}
  {{- if eq $name "renderer" }}
  egress:
    - to: [{podSelector: {matchLabels: {{ include "swell.selector" (list $ "nats") }}}}]
      ports: [{port: 4222}]
    - to: [{podSelector: {matchLabels: {{ include "swell.selector" (list $ "repo-watcher") }}}}]
      ports: [{port: 8081}]
    {{- range $.Values.networkPolicy.rendererEgress }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if eq .Values.mode "hub" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "swell.metadata" (list . "nats") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ include "swell.selector" (list . "nats") }}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 4222}]
      {{- if not .Values.nats.spokes.enabled }}
      from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: swell, app.kubernetes.io/instance: {{ quote .Release.Name }}}}
        {{- if .Values.gateway.replacesArgoServer }}
        - podSelector: {matchLabels: {{ include "swell.selector" (list . "gateway") }}}
        {{- end }}
      {{- end }}
    - ports: [{port: 6222}]
      from: [{podSelector: {matchLabels: {{ include "swell.selector" (list . "nats") }}}}]
{{- end }}
{{- end }}
