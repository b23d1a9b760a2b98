{{- if and .Values.admissionPolicy.enabled (not .Values.featuresFile.enabled) }}
{{- /* These patterns are the agent's own, from agent/keys.py and agent/compat. A test holds them together. */}}
{{- $owned := "present|state|count|vendor|family|tier|product|memory-mib|unit-cpu|unit-ram|vnpu-capable|family[.][a-z0-9-]+([.](count|tier|memory-mib))?|vendor[.][a-z0-9]+([.](state|driver))?|series[.][a-z0-9-]+|partition[.].+" }}
{{- $compat := dict }}
{{- $_ := set $compat "moai" "moai[.]moreh[.]io/accelerator[.](vendor|model)" }}
{{- $_ := set $compat "gfd" "nvidia[.]com/(gpu[.](product|count|memory|family|clique|compute[.](major|minor))|cuda[.]driver-version[.](full|major|minor|revision))" }}
{{- $_ := set $compat "gpustack" "feature[.]gpustack[.]ai/acceleratable|acceleratable[.]feature[.]gpustack[.]ai/.+" }}
{{- $prefix := replace "." "[.]" .Values.labelPrefix }}
{{- $settable := list (printf "%s/(%s)" $prefix $owned) }}
{{- $removable := concat $settable (values $compat | sortAlpha) }}
{{- range .Values.compat }}{{ $settable = append $settable (get $compat (trimSuffix "-2026" .)) }}{{ end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "accelscout.name" . }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "accelscout.serviceAccount" . }}'
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: notes, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldNotes, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: ownNotes, expression: "['{{ .Values.labelPrefix }}/inventory', '{{ .Values.labelPrefix }}/compat-labels']"}
  validations:
    - message: an accelscout pod may change only the Node that it runs on
      reason: Forbidden
      expression: >-
        object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - message: accelscout may change only labels and annotations
      reason: Forbidden
      expression: >-
        object.?spec == oldObject.?spec
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.metadata.?generateName == oldObject.metadata.?generateName
    - message: accelscout may set only its own labels, and those of the compat profiles that the chart enables
      reason: Forbidden
      expression: >-
        variables.labels.all(key, variables.labels[?key] == variables.oldLabels[?key]
        || key.matches('^({{ join "|" $settable }})$'))
    - message: accelscout may remove only its own labels, and those of compat profiles
      reason: Forbidden
      expression: >-
        variables.oldLabels.all(key, key in variables.labels
        || key.matches('^({{ join "|" $removable }})$'))
    - message: accelscout may change only its own annotations
      reason: Forbidden
      expression: >-
        variables.notes.all(key, key in variables.ownNotes || variables.notes[?key] == variables.oldNotes[?key])
        && variables.oldNotes.all(key, key in variables.ownNotes || key in variables.notes)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "accelscout.name" . }}
spec:
  policyName: {{ include "accelscout.name" . }}
  validationActions: [Deny]
{{- end }}
