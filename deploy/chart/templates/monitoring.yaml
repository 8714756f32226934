{{- if .Values.serviceMonitor.enabled }}
{{- range $name, $component := include "swell.components" . | fromYaml }}
{{- $service := list $ (print $name "-metrics") }}
---
apiVersion: v1
kind: Service
metadata: {{- include "swell.metadata" $service | nindent 2 }}
spec:
  clusterIP: None
  # A Pod that is not ready is the one to watch.
  publishNotReadyAddresses: true
  selector: {{ include "swell.selector" (list $ $name) }}
  ports:
    {{- range $index, $port := $component.services }}
    - {name: {{ $port }}, port: {{ ternary 8084 (add 8080 (mul 10 $index)) (eq $port "gateway") }}}
    {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (include "swell.labels" (list $ $name) | fromJson) $.Values.serviceMonitor.labels | toJson }}
spec:
  selector: {matchLabels: {{ include "swell.selector" $service }}}
  endpoints:
    {{- range $component.services }}
    # Metrics of Applications have a `namespace` of their own.
    - {port: {{ . }}, path: /metrics, honorLabels: true, interval: {{ $.Values.serviceMonitor.interval }}}
    {{- end }}
{{- end }}
{{- end }}
