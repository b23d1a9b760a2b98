# Node `bad` has each fault, and node `good` has a blip or nothing.
rule_files: [../../manifests/chart/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'accelscout_probe_success{node="bad",vendor="amd"}', values: 0x70}
      - {series: 'accelscout_probe_success{node="good",vendor="amd"}', values: 1x60 0x10}
      - {series: 'accelscout_node_state{node="bad",state="degraded"}', values: 1x70}
      - {series: 'accelscout_node_state{node="good",state="degraded"}', values: 0x70}
      - {series: 'accelscout_last_scan_timestamp_seconds{node="bad"}', values: 0x70}
      - {series: 'accelscout_last_scan_timestamp_seconds{node="good"}', values: 0+60x70}
      - {series: 'accelscout_node_patches_total{node="bad",result="error"}', values: 0+4x70}
      - {series: 'accelscout_node_patches_total{node="good",result="error"}', values: 0x55 1x15}
      - {series: 'accelscout_devices{node="bad",family="amd-mi210",tier="large"}', values: 8x20 stale}
      - {series: 'accelscout_devices{node="good",family="nvidia-h20",tier="fallback",pod="old"}', values: 8x20}
      - {series: 'accelscout_devices{node="good",family="nvidia-h20",tier="fallback",pod="new"}', values: _x20 8x50}
    alert_rule_test:
      - eval_time: 70m
        alertname: AccelscoutProbeFailing
        exp_alerts:
          - exp_labels: {node: bad, vendor: amd, severity: warning}
            exp_annotations: {summary: "The amd probe on bad is failing, so its labels are not fresh."}
      - eval_time: 70m
        alertname: AccelscoutNodeDegraded
        exp_alerts:
          - exp_labels: {node: bad, severity: critical}
            exp_annotations: {summary: An accelerator on bad has failed or is missing from its driver.}
      - eval_time: 70m
        alertname: AccelscoutFewerDevices
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations: {summary: bad has 8 fewer accelerators than in the last day.}
      - eval_time: 70m
        alertname: AccelscoutAgentStuck
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations: {summary: The agent on bad has not finished a scan for 15 minutes.}
      - eval_time: 70m
        alertname: AccelscoutCannotWrite
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations: {summary: The agent on bad cannot write its labels.}
      - eval_time: 70m
        alertname: AccelscoutUnlistedHardware
        exp_alerts:
          - exp_labels: {family: nvidia-h20, severity: info}
            exp_annotations: {summary: nvidia-h20 is on 1 nodes and has only the fallback tier.}
