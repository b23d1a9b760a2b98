# brsmi prints names like Biren106B. No source ties one to either family, so they stay unlisted.
pci_vendor: 1ee0
hints: ['^br\d']
rewrites:
  - ['\bbiren(?=\d)', '']

families:
  biren-br100: {tier: medium, names: BR100}
  biren-br104: {tier: medium, names: BR104}
