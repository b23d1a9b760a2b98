# 3684 is left out: the K100, K200, R200 and R300 share it.
pci_vendor: 1d22
brands: [baidu, kunlunxin, xpu, pf]  # with SR-IOV on, the tool adds PF to a card's name
hints: ['kunlunxin', '^(k200|r[23]00)\b']

families:
  kunlun-p800: {tier: medium, names: P800, pci: [3688, '2057:3686'], anchor: "an 8-card host: 8 CPU, 64 GB"}
