pci_vendor: 1ded
brands: [alibaba]
hints: ['\b(t-head|ppu|alixpu)\b', '^zw']
rewrites:
  - ['\bt\Whead\b', '']
  - ['\b(?:ppu\W*)?zw\W*', 'ppu zw']

families:
  thead-ppu-zw810e: {tier: medium, names: PPU-ZW810E, pci: 6001, anchor: "a 16-card host: 11.5 CPU, 112 GB"}
  thead-ppu-zwm890: {tier: medium, names: [ZW-M890, ZW-M890P], pci: 6005, anchor: as thead-ppu-zw810e}
