{{- if .Values.creator.enabled }}
{{- if .Values.featuresFile.enabled }}{{ fail "the creator reads the inventory annotation, which featuresFile does not write" }}{{ end }}
{{- $name := printf "%s-creator" (include "accelscout.name" .) }}
{{- $selector := include "accelscout.selector" (list . "creator") }}
{{- $rules := list `{apiGroups: [""], resources: [nodes], verbs: [list, watch]}` `{apiGroups: [accelscout.io], resources: [instancetypes], verbs: [list, watch, create]}` }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
{{- if .Values.rbac.create }}
---
{{ include "accelscout.grant" (dict "name" $name "account" $name "namespace" .Release.Namespace "rules" $rules) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $selector | nindent 4 }}
spec:
  replicas: {{ .Values.creator.replicas }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- include "accelscout.ifSet" (merge (pick .Values.creator "nodeSelector" "affinity" "tolerations") (pick .Values "imagePullSecrets")) | nindent 6 }}
      containers:
        - name: creator
          {{- include "accelscout.image" . | nindent 10 }}
          command: [accelscout-creator]
          args: [--label-prefix, {{ .Values.labelPrefix | quote }}, --log-format, {{ .Values.logFormat }}]
          ports:
            - {name: metrics, containerPort: 9839}
          {{- include "accelscout.probes" . | nindent 10 }}
          resources:
            {{- toYaml .Values.creator.resources | nindent 12 }}
          securityContext:
            {{- include "accelscout.unprivileged" . | nindent 12 }}
{{- end }}
