# 6320 is left out: sources disagree on whether it is a BW150 or a BW1000.
pci_vendor: 1d94
brands: [dcu, hcu]
hints: ['\b[dh]cu\b', '^bw']
vague: ['^(hygon |[dh]cu )*(bw|kongming|zifang)$']

families:
  hygon-z100: {tier: small, names: Z100, pci: 54b7, anchor: "Zhongke Kekong X7840H0: 6 CPU, 32 GB"}
  hygon-z100l: {tier: small, names: Z100L, pci: 55b7, anchor: "Zhongke Kekong X7840H0: 6 CPU, 32 GB"}
  hygon-k100: {tier: large, names: [K100, K100_AI], pci: [6210, 6211, 62b7], anchor: "Tianyi 4U8: 8 CPU, 128 GB"}
  hygon-bw100: {tier: large, names: BW100, pci: 6370}
  hygon-bw1000: {tier: xlarge, names: BW1000, pci: [631a, 6431]}

  hygon-bw200: {tier: fallback, pci: 6310}
  hygon-bw1100: {tier: fallback, pci: 6430}
