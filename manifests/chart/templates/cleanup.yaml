{{- /* `helm template | kubectl apply` leaves the Job's rights in the cluster, so a policy confines them as well. */}}
{{- define "accelscout.cleanupRules" -}}
{{- $v := include "accelscout.values" . | fromJson }}
- message: cleanup may only remove
  reason: Forbidden
  expression: >-
    size(variables.setLabels) + size(variables.setNotes) + size(variables.setTaints) + size(variables.setConditions) == 0
- message: cleanup may remove only what accelscout writes
  reason: Forbidden
  expression: >-
    variables.foreignRemovals.all(key, key == {{ printf "%s/fenced" $v.labelPrefix | toJson }})
    && variables.removedNotes.all(key, key in variables.ownNotes)
    && variables.removedTaints.all(taint, taint.key == {{ printf "%s/degraded" $v.labelPrefix | toJson }})
    && variables.removedConditions.all(each, each.type in {{ list "AcceleratorsHealthy" $v.condition.type | uniq | toJson }})
{{- end }}

{{- $v := include "accelscout.values" . | fromJson }}
{{- $scopes := include "accelscout.cleanupScopes" . | fromJsonArray }}
{{- if and $v.cleanup.enabled $scopes (not $v.featuresFile.enabled) }}
{{- $agents := include "accelscout.name" . }}
{{- $name := printf "%s-cleanup" $agents }}
{{- /* post-delete: the agents and their rights are gone by then, so none can put a label back. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
{{- if $v.admissionPolicy.enabled }}
---
{{ include "accelscout.nodePolicy" (dict "root" . "name" $name "account" $name "annotations" $hook "rules" (include "accelscout.cleanupRules" .)) }}
{{- end }}
{{- if $v.rbac.create }}
{{- $rules := list `{apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}` }}
{{- $rules = append $rules `{apiGroups: [""], resources: [nodes/status], verbs: [patch]}` }}
{{- $rules = append $rules (printf `{apiGroups: [apps], resources: [daemonsets], resourceNames: [%q], verbs: [get]}` $agents) }}
---
{{ include "accelscout.grant" (dict "name" $name "account" $name "namespace" .Release.Namespace "rules" $rules "annotations" $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int $v.cleanup.deadlineSeconds }}
  ttlSecondsAfterFinished: 600  # a Job cannot be changed, so one that stayed would fail the next `kubectl apply`
  template:
    metadata:
      labels:
        {{- include "accelscout.selector" (list . "cleanup") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ include "accelscout.cleanupTolerations" . }}
      {{- include "accelscout.ifSet" (pick $v "imagePullSecrets") | nindent 6 }}
      containers:
        {{- $flags := list "--label-prefix" $v.labelPrefix "--condition" $v.condition.type }}
        {{- $flags = concat $flags (list "--unless-daemonset" (printf "%s/%s" .Release.Namespace $agents)) }}
        {{- range $number, $scope := $scopes }}
        - name: cleanup{{ if $number }}-{{ $number }}{{ end }}
          {{- include "accelscout.image" $ | nindent 10 }}
          args: {{ concat (list "cleanup") $scope $flags | toJson }}
          resources:
            {{- toYaml $v.creator.resources | nindent 12 }}
          securityContext:
            {{- include "accelscout.unprivileged" $ | nindent 12 }}
        {{- end }}
{{- end }}
