{{- /* The hub's secret is in no manifest, or each render would change it. NATS's first init container makes it, as this account. */}}
{{- if and (eq .Values.mode "hub") (not .Values.existingSecret) }}
{{- $metadata := include "swell.metadata" (list . "init-secret") }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- $metadata | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata | nindent 2 }}
rules:
  # RBAC cannot limit a create by name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ .Release.Name }}-secret], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-init-secret}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}-init-secret, namespace: {{ quote .Release.Namespace }}}]
{{- end }}
