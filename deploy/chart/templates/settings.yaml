{{- $isHub := eq .Values.mode "hub" }}
{{- if not (ternary .Values.existingSecret .Values.spoke.existingSecret $isHub) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "swell.metadata" (list . "secret") | nindent 2 }}
  {{- if $isHub }}
  # Spokes' credentials depend on it, so it outlives the release.
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  {{- if $isHub }}
  {{- $earlier := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-secret") }}
  secret: {{ dig "data" "secret" (randAlphaNum 48 | b64enc) $earlier }}
  {{- else }}
  credentials: {{ required "set spoke.credentials to what `swell spoke add NAME --credentials-only` prints" .Values.spoke.credentials | b64enc }}
  {{- end }}
{{- end }}

{{- if and $isHub .Values.configMaps.create }}
{{- $settings := dict "swell.flux.enabled" .Values.flux.enabled "swell.profiles.enabled" .Values.profiles.enabled }}
{{- $parameters := dict "application.namespaces" (join "," .Values.applicationNamespaces) }}
{{- range $key, $value := dict "swell.flux.enabled" "flux.enabled" "swell.profiles.enabled" "profiles.enabled" "application.namespaces" "applicationNamespaces" }}
{{- if or (hasKey $.Values.configMaps.settings $key) (hasKey $.Values.configMaps.parameters $key) }}
{{- fail (printf "%s needs rights too: set the value %s instead" $key $value) }}
{{- end }}
{{- end }}
{{- range $name, $data := dict "argocd-cm" (merge $settings .Values.configMaps.settings) "argocd-rbac-cm" .Values.configMaps.rbac "argocd-cmd-params-cm" (merge $parameters .Values.configMaps.parameters) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {app.kubernetes.io/part-of: argocd}
data:
  {{- range $key, $value := $data }}
  {{ quote $key }}: {{ ternary $value (toYaml $value) (kindIs "string" $value) | toJson }}
  {{- end }}
{{- end }}
{{- end }}
