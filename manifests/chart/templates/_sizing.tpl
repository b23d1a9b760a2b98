{{/*
What the sizing policies share. Each takes a dict with `values` and `kind`, where `kind` is an entry of the list in
sizing.yaml: `kind.path` leads from the object to its pod or pod template.
*/}}

{{/* The variables that say what a pod asks for. They need no InstanceType. */}}
{{- define "accelscout.sizing.wishes" -}}
- name: pod
  expression: object{{ .kind.path }}
- name: units
  expression: variables.pod.metadata.?annotations[?'accelscout.io/units']
- name: percent
  expression: variables.pod.metadata.?annotations[?'accelscout.io/memory-percent']
- name: unitsAreSound
  expression: variables.units.orValue('1').matches('^([1-9][0-9]{0,5}|1000000)$')
- name: percentIsSound
  expression: variables.percent.orValue('1').matches('^([1-9][0-9]?|100)$')
- name: hasBoth
  expression: variables.units.hasValue() && variables.percent.hasValue()
- name: containers
  expression: variables.pod.spec.containers
{{- /* For each container, how many whole accelerators it has. */}}
- name: devices
  expression: >-
    variables.containers.map(container, container.?resources.?limits.orValue({})).map(limits,
    limits.filter(name, name in {{ toJson .values.sizing.resources }})
    .map(name, int(quantity(string(limits[name])).asApproximateFloat())).sum())
- name: countsAreSound
  expression: variables.devices.all(count, count <= 1000000)
{{- end }}

{{/*
The variables `<name>Limits`: for each container, the limit in millicores or bytes. This is presets/size.py in CEL.
Takes name, field (of the type's unitResources), scale (steps in a whole) and suffix (of one step).
*/}}
{{- define "accelscout.sizing.limits" -}}
- name: {{ .name }}Unit
  expression: >-
    [quantity(string(params.spec.unitResources.{{ .field }}))].map(amount, {{ include "accelscout.sizing.steps" . }})[0]
- name: {{ .name }}Caps
  expression: >-
    variables.counts.map(count, [1, variables.percent.hasValue()
    ? variables.{{ .name }}Unit * int(variables.percent.orValue('100')) / 100
    : variables.{{ .name }}Unit * count].max())
{{- /* The container's own limit, else its request, counts if it is under the cap. Zero is Kubernetes' "none". */}}
- name: {{ .name }}Limits
  expression: >-
    variables.containers.transformList(index, container,
    [container.?resources.?limits.?{{ .name }}, container.?resources.?requests.?{{ .name }}]
    .map(own, quantity(string(own.orValue('0'))))
    .filter(amount, amount.isGreaterThan(quantity('0')))[?0]
    .optMap(amount, amount.isLessThan(quantity(string(variables.{{ .name }}Caps[index]) + '{{ .suffix }}'))
    ? {{ include "accelscout.sizing.steps" . }} : variables.{{ .name }}Caps[index])
    .orValue(variables.{{ .name }}Caps[index]))
{{- end }}

{{/*
`amount` in whole steps, rounded up. CEL cannot multiply a quantity, and asInteger() fails on many, so this takes the
nearest whole step from a float and then compares it with the exact amount.
*/}}
{{- define "accelscout.sizing.steps" -}}
[int(amount.asApproximateFloat() * {{ .scale }}.0 + 0.5)].map(near, amount.isGreaterThan(quantity(string(near) + '{{ .suffix }}')) ? near + 1 : near)[0]
{{- end }}
