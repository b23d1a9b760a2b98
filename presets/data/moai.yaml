# The model names of the MoAI Inference Framework, by PCI id. A virtual function has its card's model.
models:
  amd:
    mi355x: [75a3, 75b3]
    mi350x: [75a0, 75b0]
    mi325x: [74a5, 74b9]
    mi308x: [74a2, 74b6]
    mi300x: [74a1, 74b5]
    mi300x-hf: [74a9, 74bd]
    mi300a: [74a0, 74b4]
    mi250x: [7408]
    mi250: [740c]
    mi210: [740f, 7410]
    mi100: [738c, 738e]
  nvidia:
    h100: [2339]
    h100-pcie: [2331]
    h100-80gb-hbm3: [2330]
    h100-nvl: [2321]
    h200-sxm: [2335]
    h20-3e: [232c]
    h800: [2324]
    h800-pcie: [2322]
    a100-40gb-pcie: [20b1, 20f1]
    a100-80gb-pcie: [20b5]
    a100-80gb-sxm: [20b2]
    l40s: [26b9]
    b200: [2901]
    b300: [3182]
  tenstorrent:
    blackhole: [b140]
    wormhole: [401e]

renamed_in_2026:
  h100-80gb-hbm3: h100-sxm
