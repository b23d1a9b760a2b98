# A layout for each chip, by the <NPU id>/<chip id> of `npu-smi info`. Chips that are not named are left alone.
chips:
  8/0: [vir04, vir04_3c]
  8/1: {vir01: 6, vir02_1c: 1}
