{{- with .Values.checks.files }}
{{- if $.Values.checks.volume }}
{{- fail "checks.files and checks.volume are both set: keep one" }}
{{- end }}
# A key cannot hold a slash, so the shard's volume gives each file its path.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "swell.metadata" (list $ "checks") | nindent 2 }}
data:
  {{- range $path, $source := . }}
  {{ sha256sum $path | quote }}: {{ toJson $source }}
  {{- end }}
{{- end }}
