pci_vendor: 1eff
brands: [rbln, pf, vf]
hints: ['\brbln\b']

families:
  rebellions-ca2: {tier: fallback, pci: [1020, 1021]}
  rebellions-ca11: {tier: fallback, pci: [1110, 1111]}
  rebellions-ca12: {tier: fallback, pci: [1120, 1121]}
  rebellions-ca21: {tier: fallback, pci: [1210, 1211]}
  rebellions-ca22: {tier: fallback, pci: [1220, 1221]}
  rebellions-ca25: {tier: fallback, pci: [1250, 1251]}
  rebellions-cr03: {tier: fallback, pci: [2030, 2031]}
  rebellions-cr13: {tier: fallback, pci: [2130, 2131]}
  rebellions-cr23: {tier: fallback, pci: [2230, 2231]}
