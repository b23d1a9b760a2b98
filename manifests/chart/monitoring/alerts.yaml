# These rules need a `node` label on each target, as the chart's PodMonitor adds: pod names change when a node reboots.
# They know accelscout's targets by a job whose name contains `accelscout`, and the creator's by container="creator".
groups:
  - name: accelscout
    rules:
      - record: node:accelscout_devices:sum
        expr: >-
          sum by (node) (max by (node, family) (accelscout_devices))
          or 0 * max by (node) (accelscout_node_state)

      # Each fault, with what a technician needs to find the card. Two pods of one node overlap in a rollout.
      - record: device:accelscout_device_fault:max
        expr: >-
          (max by (node, vendor, index, fault) (accelscout_device_fault) == 1)
          * on (node, vendor, index) group_left (family, pci, slot, uuid, serial)
          topk by (node, vendor, index) (1, accelscout_device_info)

      - alert: AccelscoutDeviceFailed
        expr: >-
          device:accelscout_device_fault:max{fault=~"lost|not-in-driver|vanished|reset-required|memory-failed|fabric-error|vendor-failed"}
        for: 5m
        labels: {severity: critical}
        annotations: &device
          summary: >-
            Device {{ or $labels.slot $labels.pci $labels.index }} ({{ $labels.family }}) on {{ $labels.node }}
            has the fault {{ $labels.fault }}.
          description: >-
            Address {{ or $labels.pci "unknown" }}, UUID {{ or $labels.uuid "unknown" }},
            serial number {{ or $labels.serial "unknown" }}.
          runbook: docs/runbook.md#{{ $labels.fault }}

      - alert: AccelscoutDeviceWarning
        expr: >-
          device:accelscout_device_fault:max{fault!~"lost|not-in-driver|vanished|reset-required|memory-failed|fabric-error|vendor-failed"}
        for: 15m
        labels: {severity: warning}
        annotations: *device

      - alert: AccelscoutNodeDegraded
        expr: max by (node) (accelscout_node_state{state="degraded"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An accelerator on {{ $labels.node }} has failed or is missing.
          description: AccelscoutDeviceFailed names the card. If it is silent, the node has fewer devices than expected.
          runbook: docs/runbook.md#too-few

      - alert: AccelscoutFewerDevices
        expr: max_over_time(node:accelscout_devices:sum[1d]) - node:accelscout_devices:sum > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has {{ $value }} fewer accelerators than in the last day."

      - alert: AccelscoutProbeFailing
        expr: max by (node, vendor) (accelscout_probe_success) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.vendor }} probe on {{ $labels.node }} is failing, so its labels are not fresh.
          runbook: docs/runbook.md#stale

      - alert: AccelscoutUnlistedHardware
        expr: count by (family) (count by (node, family) (accelscout_devices{tier="fallback"}))
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.family }} is on {{ $value }} nodes and has only the fallback tier."

      - alert: AccelscoutAgentDown
        expr: max by (node) (up{job=~".*accelscout.*", container!="creator"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} does not answer, so its labels are frozen.

      - alert: AccelscoutAgentCutOff
        expr: max by (node) (accelscout_node_up_to_date) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} runs, and cannot keep its Node up to date. Its log says why.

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

      - alert: AccelscoutNotScraped
        expr: absent(up{job=~".*accelscout.*"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Prometheus has no job whose name contains accelscout, so a dead agent would go unnoticed.

      - alert: AccelscoutCreatorDown
        expr: max(up{job=~".*accelscout.*", container="creator"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The creator does not answer, so no type is created and no fence is raised or lifted.

      - alert: AccelscoutFenceAtLimit
        expr: >-
          max(accelscout_creator_unfenced_nodes > 0
          and accelscout_creator_fenced_nodes >= accelscout_creator_fence_limit)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The fence is at its limit, and leaves {{ $value }} degraded Nodes open to new pods.
          runbook: docs/creator.md#at-the-limit

      - alert: AccelscoutFenceCannotWrite
        expr: sum(increase(accelscout_creator_fence_writes_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The creator cannot raise or lift a fence. Its log says why.
