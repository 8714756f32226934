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
{{- end }}
