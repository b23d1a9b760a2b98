pci_vendor: 1e36
brands: [cloudblazer, gcu]
hints: ['cloudblazer']
rewrites:
  - ['\((\d+gb|qsfp-dd)\)', '']  # pci.ids tells the variants of a card apart

families:
  enflame-t10: {tier: fallback, pci: [0001, 0003]}
  enflame-t11: {tier: fallback, pci: 0002}
  enflame-t20: {tier: fallback, pci: [0021, 0022]}
  enflame-t21: {tier: fallback, pci: [0023, 0024]}
  enflame-i20: {tier: fallback, pci: 8001}
  enflame-i10: {tier: fallback, pci: 8011}
  enflame-i10l: {tier: fallback, pci: 8012}
  enflame-s6: {tier: fallback, pci: [8031, 8032]}
  enflame-s30: {tier: fallback, pci: c031}
  enflame-s90: {tier: fallback, pci: c032}
  enflame-s60g: {tier: fallback, pci: c033}
  enflame-s60: {tier: fallback, pci: c035}
  enflame-l300: {tier: fallback, pci: c041}
  enflame-l600: {tier: fallback, pci: c042}
