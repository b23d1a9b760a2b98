pci_vendor: 17cb
hints: ['cloud ai 100']

families:
  qualcomm-cloud-ai-100: {tier: fallback, names: [Cloud AI 100, AIC100], pci: a100}
