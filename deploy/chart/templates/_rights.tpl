{{/* What each component may do: `here` in the release's namespace, and `everywhere`. A renderer may do nothing. */}}
{{- define "swell.rights" -}}
{{- $read := "get, list, watch" }}
{{- $write := "get, list, watch, create, patch, delete" }}
{{- $edit := "get, list, watch, create, update, patch, delete" }}
{{- $crds := "apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]" }}
{{- $findsArgoCd := "{apiGroups: [apps], resources: [statefulsets, deployments], verbs: [list, watch]}" }}
{{- $settings := "{apiGroups: [\"\"], resources: [configmaps], resourceNames: [argocd-cm, argocd-cmd-params-cm, swell-argocd-flags], verbs: [list, watch]}" }}
{{- $hasAddOns := or .Values.flux.enabled .Values.profiles.enabled }}
{{- $flux := dict "source.toolkit.fluxcd.io" (list "gitrepositories" "ocirepositories" "helmrepositories" "helmcharts" "buckets") "kustomize.toolkit.fluxcd.io" (list "kustomizations") "helm.toolkit.fluxcd.io" (list "helmreleases") }}
{{- $sveltos := dict "config.projectsveltos.io" (list "clusterprofiles" "profiles" "clustersummaries" "clusterreports") "lib.projectsveltos.io" (list "sveltosclusters" "eventsources" "eventtriggers") }}

controller:
  here:
    {{- include "swell.lease" "controller" | nindent 4 }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $read }}, patch]}
    - {{ $findsArgoCd }}
    - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [{{ $read }}, create]}
    # Argo CD's workloads may take their variables from any ConfigMap.
    - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [swell-argocd-flags], verbs: [create, patch]}
    - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}
    - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  everywhere:
    {{- if .Values.installCRDs }}
    - { {{- $crds }}, verbs: [create]}
    - { {{- $crds }}, resourceNames: [applications.argoproj.io, applicationsets.argoproj.io, appprojects.argoproj.io], verbs: [get, patch]}
    {{- end }}
    {{- if .Values.applicationNamespaces }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $read }}, patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}
    {{- end }}

generator:
  here:
    {{- include "swell.lease" "generator" | nindent 4 }}
    - {{ $findsArgoCd }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $write }}]}
    - {apiGroups: [argoproj.io], resources: [applicationsets], verbs: [{{ $read }}, patch]}
    - {apiGroups: [argoproj.io], resources: [applicationsets/status], verbs: [patch]}
    # Where owner references are checked, one that blocks deletion needs this.
    - {apiGroups: [argoproj.io], resources: [applicationsets/finalizers], verbs: [update]}
    - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [{{ ternary $write $read $hasAddOns }}]}
    - {apiGroups: [""], resources: [secrets], verbs: [{{ ternary $write $read $hasAddOns }}]}
    - {apiGroups: [""], resources: [configmaps], verbs: [{{ $read }}]}
    - {apiGroups: [""], resources: [events], verbs: [create]}
    {{- range .Values.generator.extraRules }}
    - {{ toJson . }}
    {{- end }}
  everywhere:
    {{- if .Values.applicationSetNamespaces }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $write }}]}
    - {apiGroups: [argoproj.io], resources: [applicationsets], verbs: [{{ $read }}, patch]}
    - {apiGroups: [argoproj.io], resources: [applicationsets/status], verbs: [patch]}
    - {apiGroups: [argoproj.io], resources: [applicationsets/finalizers], verbs: [update]}
    # A set names its token and its certificates in its own namespace.
    - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
    - {apiGroups: [""], resources: [events], verbs: [create]}
    {{- end }}
    {{- if $hasAddOns }}
    # A profile, a template or a health check may name an object of any kind.
    - {apiGroups: ["*"], resources: ["*"], verbs: [{{ $read }}]}
    {{- range $group, $plurals := merge dict (ternary $flux dict .Values.flux.enabled) (ternary $sveltos dict .Values.profiles.enabled) }}
    - {apiGroups: [{{ $group }}], resources: {{ toJson $plurals }}, verbs: [create, patch, delete]}
    - {apiGroups: [{{ $group }}], resources: [{{ join "/status, " $plurals }}/status], verbs: [patch]}
    {{- end }}
    {{- if .Values.installCRDs }}
    - { {{- $crds }}, verbs: [create]}
    {{- end }}
    {{- end }}

repo-watcher:
  here:
    {{- include "swell.lease" "repo-watcher" | nindent 4 }}
    - {{ $findsArgoCd }}
    - {{ $settings }}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-gpg-keys-cm, argocd-ssh-known-hosts-cm, argocd-tls-certs-cm], verbs: [list, watch]}
    - {apiGroups: [""], resources: [secrets], verbs: [{{ $read }}]}

notifier:
  here:
    {{- include "swell.lease" "notifier" | nindent 4 }}
    - {{ $findsArgoCd }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $read }}, patch]}
    - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [list, watch]}
    - {{ $settings }}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-notifications-cm, argocd-tls-certs-cm, swell-restore], verbs: [list, watch]}
    - {apiGroups: [""], resources: [secrets], resourceNames: [argocd-notifications-secret], verbs: [list, watch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}
  everywhere:
    {{- if .Values.applicationNamespaces }}
    - {apiGroups: [""], resources: [events], verbs: [create]}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $read }}, patch]}
    {{- if .Values.notifier.selfService }}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-notifications-cm], verbs: [list, watch]}
    - {apiGroups: [""], resources: [secrets], resourceNames: [argocd-notifications-secret], verbs: [list, watch]}
    {{- end }}
    {{- end }}

hydrator:
  here:
    {{- include "swell.lease" "hydrator" | nindent 4 }}
    - {{ $findsArgoCd }}
    - {{ $settings }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $read }}, patch]}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-ssh-known-hosts-cm, argocd-tls-certs-cm], verbs: [list, watch]}
    - {apiGroups: [""], resources: [secrets], verbs: [{{ $read }}, create, update, delete]}
  everywhere:
    {{- if .Values.applicationNamespaces }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $read }}, patch]}
    {{- end }}

gateway:
  here:
    - {apiGroups: [argoproj.io], resources: [applications, applicationsets, appprojects], verbs: [{{ $edit }}]}
    - {{ $findsArgoCd }}
    - {{ $settings }}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-rbac-cm], verbs: [list, watch]}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-notifications-cm], verbs: [get]}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-gpg-keys-cm, argocd-ssh-known-hosts-cm, argocd-tls-certs-cm], verbs: [get, update]}
    # Kubernetes cannot limit this verb by name.
    - {apiGroups: [""], resources: [configmaps], verbs: [create]}
    - {apiGroups: [""], resources: [secrets], verbs: [{{ $read }}, create, update, delete]}
    - {apiGroups: [""], resources: [events], verbs: [list, create]}
  everywhere:
    {{- if .Values.applicationNamespaces }}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [{{ $edit }}]}
    - {apiGroups: [""], resources: [events], verbs: [list, create]}
    {{- end }}
    {{- if .Values.applicationSetNamespaces }}
    - {apiGroups: [argoproj.io], resources: [applicationsets], verbs: [{{ $edit }}]}
    - {apiGroups: [""], resources: [events], verbs: [list, create]}
    {{- end }}
    {{- if .Values.gateway.showAddOns }}
    {{- range $group, $plurals := $flux }}
    - {apiGroups: [{{ $group }}], resources: {{ toJson $plurals }}, verbs: [{{ $read }}, patch]}
    {{- end }}
    - {apiGroups: [source.toolkit.fluxcd.io], resources: [externalartifacts], verbs: [{{ $read }}]}
    - {apiGroups: [notification.toolkit.fluxcd.io], resources: [alerts], verbs: [{{ $read }}]}
    - {apiGroups: [config.projectsveltos.io], resources: [clusterprofiles, profiles, clustersummaries], verbs: [{{ $read }}]}
    {{- end }}

shard:
  here:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
    - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
    - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  everywhere:
    {{- if .Values.shard.clusterAdmin }}
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
    - {nonResourceURLs: ["*"], verbs: ["*"]}
    {{- end }}
{{- end }}

{{/* RBAC cannot limit a create by name. */}}
{{- define "swell.lease" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [swell-{{ . }}], verbs: [get, update]}
{{- end }}
