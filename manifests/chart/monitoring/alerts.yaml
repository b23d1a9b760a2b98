# These rules need a `node` label on each target, as the chart's PodMonitor adds: pod names change when a node reboots.
groups:
  - name: accelscout
    rules:
      - record: node:accelscout_devices:sum
        expr: >-
          sum by (node) (max by (node, family) (accelscout_devices))
          or 0 * max by (node) (accelscout_node_state)

      - alert: AccelscoutProbeFailing
        expr: max by (node, vendor) (accelscout_probe_success) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.vendor }} probe on {{ $labels.node }} is failing, so its labels are not fresh.

      - alert: AccelscoutNodeDegraded
        expr: max by (node) (accelscout_node_state{state="degraded"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An accelerator on {{ $labels.node }} has failed or is missing from its driver.

      - alert: AccelscoutFewerDevices
        expr: max_over_time(node:accelscout_devices:sum[1d]) - node:accelscout_devices:sum > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has {{ $value }} fewer accelerators than in the last day."

      - alert: AccelscoutAgentStuck
        expr: time() - max by (node) (accelscout_last_scan_timestamp_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} has not finished a scan for 15 minutes.

      - alert: AccelscoutCannotWrite
        expr: sum by (node) (increase(accelscout_node_patches_total{result="error"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} cannot write its labels.

      - alert: AccelscoutUnlistedHardware
        expr: count by (family) (count by (node, family) (accelscout_devices{tier="fallback"}))
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.family }} is on {{ $value }} nodes and has only the fallback tier."
