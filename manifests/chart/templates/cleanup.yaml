{{- if and .Values.cleanup.enabled (not .Values.featuresFile.enabled) }}
{{- /* post-delete: the agents and their rights are gone by then, so none can put a label back. */}}
{{- $name := printf "%s-cleanup" (include "accelscout.name" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $rules := list `{apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}` }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
{{- if .Values.rbac.create }}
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
  template:
    metadata:
      labels:
        {{- include "accelscout.selector" (list . "cleanup") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      {{- include "accelscout.ifSet" (dict "imagePullSecrets" .Values.imagePullSecrets "tolerations" .Values.cleanup.tolerations "nodeSelector" (dict "kubernetes.io/os" "linux")) | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "accelscout.image" . | nindent 10 }}
          args: [cleanup, --all, --label-prefix, {{ .Values.labelPrefix | quote }}]
          resources:
            {{- toYaml .Values.creator.resources | nindent 12 }}
          securityContext:
            {{- include "accelscout.unprivileged" . | nindent 12 }}
{{- end }}
