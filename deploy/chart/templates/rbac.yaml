{{- $rights := include "swell.rights" . | fromYaml }}
{{- with $rights.Error }}{{ fail . }}{{ end }}
{{- range $name, $_ := include "swell.components" . | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "swell.metadata" (list $ $name) | nindent 2 }}
  {{- if eq $name "shard" }}
  annotations: {{ toJson $.Values.shard.serviceAccountAnnotations }}
  {{- end }}
automountServiceAccountToken: false
{{- range $kind, $scope := dict "Role" "here" "ClusterRole" "everywhere" }}
{{- with dig $name $scope list $rights }}
{{- $metadata := dict "name" (print $.Release.Name "-" $name) "labels" (include "swell.labels" (list $ $name) | fromJson) }}
{{- if eq $kind "Role" }}
{{- $_ := set $metadata "namespace" $.Release.Namespace }}
{{- else }}
{{- $_ := set $metadata "name" (print $metadata.name ":" $.Release.Namespace) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }}}
subjects: [{kind: ServiceAccount, name: {{ $.Release.Name }}-{{ $name }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
{{- end }}
{{- end }}
