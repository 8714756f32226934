{{- range list "dns" "ingress" "metrics" }}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: {{ . }}
  labels:
    team: platform
spec:
  project: default
  source:
    repoURL: {{ $.Values.repoURL }}
    path: service
  destination:
    name: in-cluster
    namespace: {{ . }}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
{{- end }}
