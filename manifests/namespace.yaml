# Generated into accelscout.yaml, with the chart's default rendering, by `make manifest`.
apiVersion: v1
kind: Namespace
metadata:
  name: accelscout
  labels:
    pod-security.kubernetes.io/enforce: privileged
