pci_vendor: 1ed2
brands: [furiosaai]
hints: ['furiosaai']

families:
  furiosa-warboy: {tier: fallback, names: Warboy, pci: 0000}
  furiosa-rngd: {tier: fallback, names: RNGD, pci: 0001}
  furiosa-rngd-plus: {tier: fallback, names: RNGD-Plus, pci: 0002}
  furiosa-rngd-s: {tier: fallback, names: RNGD-S, pci: 2222}
