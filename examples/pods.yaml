# Labels choose the node. To be given a device there, a pod still asks its vendor's device plugin for one.
apiVersion: v1
kind: Pod
metadata:
  name: by-family
spec:
  nodeSelector:
    accelscout.io/family.nvidia-t4: "true"
  containers:
    - {name: work, image: my-workload}
---
apiVersion: v1
kind: Pod
metadata:
  name: by-memory
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: accelscout.io/memory-mib, operator: Gt, values: ["40000"]}
              - {key: accelscout.io/state, operator: NotIn, values: [degraded]}
  containers:
    - {name: work, image: my-workload}
