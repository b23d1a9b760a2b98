{{- $v := .Values }}
{{- if and $v.featuresFile.enabled (not $v.privileged) }}{{ fail "featuresFile writes to the host, so it needs privileged: true" }}{{ end }}
{{- $selector := include "accelscout.selector" (list . "agent") }}
{{- $annotations := deepCopy $v.podAnnotations }}
{{- /* Settings are variables, so that `kubectl exec ... accelscout discover` sees what the agent sees. */}}
{{- $settings := dict "INTERVAL" $v.interval "PROBE_TIMEOUT" $v.probeTimeout "LISTEN" (printf ":%d" (int $v.port)) "LOG_FORMAT" $v.logFormat "LABEL_PREFIX" $v.labelPrefix "COMPAT" (join "," $v.compat) "EXCLUDE" (join "," $v.exclude) }}
{{- $mounts := list }}
{{- $volumes := list }}
{{- if $v.privileged }}
{{- $settings = merge $settings (dict "HOST_ROOT" "/host" "SYSFS" "/host/sys") }}
{{- $mounts = list (dict "name" "host" "mountPath" "/host" "readOnly" true "mountPropagation" "HostToContainer") (dict "name" "dev" "mountPath" "/dev" "mountPropagation" "HostToContainer") }}
{{- $volumes = list (dict "name" "host" "hostPath" (dict "path" "/")) (dict "name" "dev" "hostPath" (dict "path" "/dev")) }}
{{- end }}
{{- if $v.presets }}
{{- $_ := set $settings "PRESETS" "/etc/accelscout/presets.yaml" }}
{{- $_ := set $annotations "checksum/presets" (toYaml $v.presets | sha256sum) }}
{{- $mounts = append $mounts (dict "name" "presets" "mountPath" "/etc/accelscout" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "presets" "configMap" (dict "name" (printf "%s-presets" (include "accelscout.name" .)))) }}
{{- end }}
{{- if $v.featuresFile.enabled }}
{{- $_ := set $settings "FEATURES_FILE" "/features.d/accelscout" }}
{{- $mounts = append $mounts (dict "name" "features" "mountPath" "/features.d") }}
{{- $volumes = append $volumes (dict "name" "features" "hostPath" (dict "path" $v.featuresFile.hostFolder "type" "DirectoryOrCreate")) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "accelscout.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $selector | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  updateStrategy:
    {{- toYaml (ternary (pick $v.updateStrategy "type") $v.updateStrategy (eq $v.updateStrategy.type "OnDelete")) | nindent 4 }}
  template:
    metadata:
      {{- include "accelscout.ifSet" (dict "labels" (merge (fromYaml $selector) $v.podLabels) "annotations" $annotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "accelscout.serviceAccount" . }}
      automountServiceAccountToken: {{ not $v.featuresFile.enabled }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- include "accelscout.ifSet" (merge (pick $v "imagePullSecrets" "priorityClassName" "runtimeClassName" "nodeSelector" "affinity" "tolerations") (dict "securityContext" $v.podSecurityContext "volumes" $volumes)) | nindent 6 }}
      containers:
        - name: agent
          {{- include "accelscout.image" . | nindent 10 }}
          args: {{ prepend $v.extraArgs "run" | toJson }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- range $name, $value := $settings }}{{ if $value }}
            - {name: ACCELSCOUT_{{ $name }}, value: {{ $value | toString | quote }}}
            {{- end }}{{ end }}
            {{- with $v.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: {{ $v.port }}}
          {{- include "accelscout.probes" . | nindent 10 }}
          terminationMessagePath: /run/termination-log  # the default is under /dev, which can be the host's
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- if $v.securityContext }}
            {{- toYaml $v.securityContext | nindent 12 }}
            {{- else if $v.privileged }}
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- else }}
            {{- include "accelscout.unprivileged" . | nindent 12 }}
            {{- end }}
          {{- include "accelscout.ifSet" (dict "resources" $v.resources "volumeMounts" $mounts) | nindent 10 }}
