{{/* A plugin's container, in JSON, with the mounts that argocd-cmp-server needs. */}}
{{- define "swell.sidecar" -}}
{{- $container := deepCopy (last .) }}
{{- $mounts := list (dict "name" "plugin-sockets" "mountPath" "/home/argocd/cmp-server/plugins") }}
{{- $mounts = append $mounts (dict "name" (print "plugin-" $container.name "-tmp") "mountPath" "/tmp") }}
{{- if (first .).Values.plugins.serverImage }}
{{- $mounts = append $mounts (dict "name" "plugin-server" "mountPath" "/var/run/argocd") }}
{{- end }}
{{- $paths := list }}
{{- range $mounts }}
{{- $paths = append $paths .mountPath }}
{{- end }}
{{- /* A container that was copied from Argo CD's repo-server has those mounts already, of volumes that are not here. */}}
{{- range $container.volumeMounts }}
{{- if not (has .mountPath $paths) }}
{{- $mounts = append $mounts . }}
{{- end }}
{{- end }}
{{- /* It must run as the Pod's user, or its socket would be closed to Swell. */}}
{{- $confined := dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) }}
{{- $own := omit ($container.securityContext | default dict) "runAsUser" "runAsGroup" }}
{{- $_ := set $container "securityContext" (mergeOverwrite $confined $own) }}
{{- toJson (set $container "volumeMounts" $mounts) }}
{{- end }}
