{{- $isHub := eq .Values.mode "hub" }}
{{- if not (or $isHub .Values.spoke.existingSecret) }}
apiVersion: v1
kind: Secret
metadata: {{- include "swell.metadata" (list . "secret") | nindent 2 }}
data:
  credentials: {{ required "set spoke.credentials to what `swell spoke add NAME --credentials-only` prints" .Values.spoke.credentials | b64enc }}
{{- end }}

{{- if and $isHub .Values.configMaps.create }}
{{- $settings := dict "swell.flux.enabled" .Values.flux.enabled "swell.profiles.enabled" .Values.profiles.enabled }}
{{- $parameters := dict "application.namespaces" (join "," .Values.applicationNamespaces) "applicationsetcontroller.namespaces" (join "," .Values.applicationSetNamespaces) }}
{{- $_ := set $parameters "hydrator.enabled" .Values.hydrator.enabled }}
{{- $_ := set $parameters "notificationscontroller.selfservice.enabled" .Values.notifier.selfService }}
{{- range $key, $value := dict "hydrator.enabled" "hydrator.enabled" "notificationscontroller.selfservice.enabled" "notifier.selfService" "swell.flux.enabled" "flux.enabled" "swell.profiles.enabled" "profiles.enabled" "application.namespaces" "applicationNamespaces" "applicationsetcontroller.namespaces" "applicationSetNamespaces" }}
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
