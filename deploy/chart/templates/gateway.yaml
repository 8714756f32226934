{{- if eq .Values.mode "hub" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "swell.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{ toJson .Values.gateway.service.annotations }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{ include "swell.selector" (list . "gateway") }}
  ports:
    - {name: https, port: 443, targetPort: https}
    {{- if eq .Values.gateway.service.type "ClusterIP" }}
    # For an Ingress that ends TLS. It is plain HTTP, so it stays inside the cluster.
    - {name: http, port: 80, targetPort: gateway}
    {{- end }}
---
# Radar looks for a Service with this label, and forwards only to a port that is given as a number.
# Argo CD's own Service comes first by name.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server-alias
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ set (include "swell.labels" (list . "gateway") | fromJson) "app.kubernetes.io/name" "argocd-server" | toJson }}
spec:
  selector: {{ include "swell.selector" (list . "gateway") }}
  ports:
    - {name: https, port: 443, targetPort: 8443}
{{- if .Values.gateway.replacesArgoServer }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- $labels := .spec.template.metadata.labels }}
{{- $isOurs := eq (get $labels "app.kubernetes.io/component") "gateway" }}
{{- if and (eq (get $labels "app.kubernetes.io/name") "argocd-server") (not $isOurs) .spec.replicas }}
{{- fail (printf "with gateway.replacesArgoServer, Swell would get a part of the traffic of the Deployment %s: scale that to 0 first" .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
