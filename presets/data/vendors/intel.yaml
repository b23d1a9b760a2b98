pci_vendor: 8086
brands: [center, corporation, data, gpu, habana, labs]
hints: ['^hl\W?\d', '\b(habana|gaudi|arc\b)']
rewrites:
  - ['\b(hl\W?\d{3}|gaudi[23])[a-z]\b', '\1']  # a letter marks a variant of the board

families:
  intel-gaudi2: {tier: medium, names: [Gaudi2, HL-225, HL-288], pci: ['1da3:1020', '1da3:1021'], anchor: "HLS-Gaudi2: 10 CPU, 128 GB"}
  intel-gaudi3: {tier: medium, names: [Gaudi3, HL-325, HL-338], pci: ['1da3:1060', '1da3:1063'], anchor: "Dell's advice: 8 CPU, 256 GB; XE9680: 15 CPU, 128 GB"}
  intel-max-1550: {tier: large, names: [Max 1550, Max 1550VG], pci: [0bd4, 0bd5, 0bd6], anchor: "Dell XE9640: 24 CPU, 128 GB"}
  intel-max-1100: {tier: medium, names: [Max 1100, Max 1100C], pci: [0b6e, 0bd9, 0bda, 0bdb], anchor: "Kelvin2: 16 CPU, 125 GB"}

  intel-hl-205: {tier: fallback, pci: ['1da3:1000', '1da3:1001', '1da3:1010', '1da3:1011']}
  intel-max-1350: {tier: fallback, pci: [0bd7, 0bd8]}
  intel-max-1450: {tier: fallback, pci: 0b69}
  intel-flex-140: {tier: fallback, pci: 56c1}
  intel-flex-170: {tier: fallback, pci: 56c0}
