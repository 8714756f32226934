{{- if eq .Values.mode "hub" }}
{{- $it := list . "nats" }}
{{- $name := print .Release.Name "-nats" }}
{{- $any := include "swell.anyAddress" . }}
{{- $replicas := int .Values.nats.replicas }}
{{- if not (has $replicas (list 1 3)) }}
{{- fail "set nats.replicas to 1 or 3" }}
{{- end }}
{{- if and (gt $replicas 1) (not .Values.nats.storage) }}
{{- fail "the servers of a NATS cluster must keep their data: set nats.storage, such as 2Gi" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "swell.metadata" $it | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  serviceName: {{ $name }}-peers
  # None is ready until most have started.
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ include "swell.selector" $it }}}
  template:
    metadata:
      labels: {{ include "swell.selector" $it }}
    spec:
      {{- include "swell.pod" $it | nindent 6 }}
      enableServiceLinks: false
      {{- if not .Values.existingSecret }}
      serviceAccountName: {{ .Release.Name }}-init-secret
      {{- end }}
      initContainers:
        {{- if not .Values.existingSecret }}
        # Every other container waits for this Secret. Only this one has the account's token.
        - name: init-secret
          image: {{ include "swell.image" . }}
          args: [init-secret, {{ .Release.Name }}-secret, --namespace={{ .Release.Namespace }}]
          resources: {{ toJson .Values.nats.resources }}
          {{ include "swell.confined" . }}
          volumeMounts: [{name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
        {{- end }}
        # Derives the certificates and the accounts from the secret, which the server itself never sees.
        - name: configure
          image: {{ include "swell.image" . }}
          args:
            - spoke
            - nats-config
            - /nats
            - --spoke-listen={{ $any }}:4222
            - --monitor-listen={{ $any }}:8222
            - --server-name=$(POD_NAME)
            {{- if gt $replicas 1 }}
            - --route-listen={{ $any }}:6222
            {{- range until $replicas }}
            - --routes={{ $name }}-{{ . }}.{{ $name }}-peers:6222
            {{- end }}
            {{- end }}
          env:
            - {{ include "swell.credentials" . | indent 14 | trim }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          resources: {{ toJson .Values.nats.resources }}
          {{ include "swell.confined" . }}
          volumeMounts: [{name: nats, mountPath: /nats}]
      containers:
        - name: nats
          image: {{ with .Values.nats.image }}{{ quote . }}{{ else }}{{ include "swell.image" . }}{{ end }}
          command: [nats-server, --config, nats.conf]
          workingDir: /nats
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
          # On a full disk, the NATS 2.9 in Swell's image locks a stream for good, which only /jsz shows.
          livenessProbe: {httpGet: {path: {{ if .Values.nats.image }}"/healthz?js-enabled-only=true"{{ else }}"/jsz?streams=true"{{ end }}, port: 8222}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 12}
          readinessProbe: {httpGet: {path: "/healthz?js-server-only=true", port: 8222}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {{ toJson .Values.nats.resources }}
          {{ include "swell.confined" . }}
          volumeMounts: [{name: nats, mountPath: /nats}]
      volumes:
        {{- if not .Values.nats.storage }}
        - {name: nats, emptyDir: {}}
        {{- end }}
        {{- if not .Values.existingSecret }}
        {{- include "swell.account" . | nindent 8 }}
        {{- end }}
  {{- with .Values.nats.storage }}
  volumeClaimTemplates:
    - metadata: {name: nats}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote . }}}}
        {{- with $.Values.nats.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "swell.metadata" $it | nindent 2 }}
spec:
  selector: {{ include "swell.selector" $it }}
  ports: [{name: client, port: 4222}]
---
apiVersion: v1
kind: Service
metadata: {{- include "swell.metadata" (list . "nats-peers") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ include "swell.selector" $it }}
  ports: [{name: route, port: 6222}]
{{- if .Values.nats.spokes.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "swell.metadata" (list . "spokes") | nindent 2 }}
  annotations: {{ toJson .Values.nats.spokes.annotations }}
spec:
  type: {{ .Values.nats.spokes.type }}
  selector: {{ include "swell.selector" $it }}
  ports: [{name: client, port: 4222}]
{{- end }}
{{- include "swell.budget" (list . "nats" $replicas) }}
{{- end }}
