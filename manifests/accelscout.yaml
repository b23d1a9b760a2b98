# Generated into accelscout.yaml, with the chart's default rendering, by `make manifest`.
apiVersion: v1
kind: Namespace
metadata:
  name: accelscout
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Source: accelscout/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: accelscout
  namespace: accelscout
---
# Source: accelscout/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: accelscout
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
# Source: accelscout/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: accelscout
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: accelscout}
subjects:
  - {kind: ServiceAccount, name: accelscout, namespace: "accelscout"}

---
# Source: accelscout/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: accelscout
  namespace: "accelscout"
  labels:
    app.kubernetes.io/name: accelscout
    app.kubernetes.io/instance: accelscout
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: accelscout
      app.kubernetes.io/instance: accelscout
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: accelscout
        app.kubernetes.io/name: accelscout
    spec:
      serviceAccountName: accelscout
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /
        name: host
      - hostPath:
          path: /dev
        name: dev
      containers:
        - name: agent
          image: "accelscout:0.1.0"
          imagePullPolicy: IfNotPresent
          args: ["run"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: ACCELSCOUT_HOST_ROOT, value: "/host"}
            - {name: ACCELSCOUT_INTERVAL, value: "60"}
            - {name: ACCELSCOUT_LABEL_PREFIX, value: "accelscout.io"}
            - {name: ACCELSCOUT_LISTEN, value: ":9838"}
            - {name: ACCELSCOUT_LOG_FORMAT, value: "text"}
            - {name: ACCELSCOUT_PROBE_TIMEOUT, value: "30"}
            - {name: ACCELSCOUT_SYSFS, value: "/host/sys"}
          ports:
            - {name: metrics, containerPort: 9838}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 15
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
          terminationMessagePath: /run/termination-log  # the default is under /dev, which can be the host's
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 5m
              memory: 64Mi
          volumeMounts:
          - mountPath: /host
            mountPropagation: HostToContainer
            name: host
            readOnly: true
          - mountPath: /dev
            mountPropagation: HostToContainer
            name: dev

---
# Source: accelscout/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: accelscout
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:accelscout:accelscout'
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: notes, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldNotes, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: ownNotes, expression: "['accelscout.io/inventory', 'accelscout.io/compat-labels']"}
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
        || key.matches('^(accelscout[.]io/(present|state|count|vendor|family|tier|product|memory-mib|unit-cpu|unit-ram|vnpu-capable|family[.][a-z0-9-]+([.](count|tier|memory-mib))?|vendor[.][a-z0-9]+([.](state|driver))?|series[.][a-z0-9-]+|partition[.].+))$'))
    - message: accelscout may remove only its own labels, and those of compat profiles
      reason: Forbidden
      expression: >-
        variables.oldLabels.all(key, key in variables.labels
        || key.matches('^(accelscout[.]io/(present|state|count|vendor|family|tier|product|memory-mib|unit-cpu|unit-ram|vnpu-capable|family[.][a-z0-9-]+([.](count|tier|memory-mib))?|vendor[.][a-z0-9]+([.](state|driver))?|series[.][a-z0-9-]+|partition[.].+)|feature[.]gpustack[.]ai/acceleratable|acceleratable[.]feature[.]gpustack[.]ai/.+|moai[.]moreh[.]io/accelerator[.](vendor|model)|nvidia[.]com/(gpu[.](product|count|memory|family|clique|compute[.](major|minor))|cuda[.]driver-version[.](full|major|minor|revision)))$'))
    - message: accelscout may change only its own annotations
      reason: Forbidden
      expression: >-
        variables.notes.all(key, key in variables.ownNotes || variables.notes[?key] == variables.oldNotes[?key])
        && variables.oldNotes.all(key, key in variables.ownNotes || key in variables.notes)
---
# Source: accelscout/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: accelscout
spec:
  policyName: accelscout
  validationActions: [Deny]
