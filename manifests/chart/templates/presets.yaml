{{- if .Values.presets }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "accelscout.name" . }}-presets
  namespace: {{ .Release.Namespace | quote }}
data:
  presets.yaml: |
    {{- toYaml .Values.presets | nindent 4 }}
{{- end }}
