pci_vendor: 1002
brands: [ati, instinct, radeon, mxgpu, vf]
hints: ['\b(instinct|radeon|arcturus|aldebaran|navi)\b', '^mi-? ?\d']
# One card has a different name in each of amdsmi's sources, so the PCI id decides.
pci_decides: true
shared_ids: ['1002:740c']
rewrites:
  - ['^(amd )?radeon graphics$|^n/a$', '']
  - ['^[^\[]*\[(?!radeon graphics)', '']  # pci.ids puts the product in brackets, after the chip
  - ['mi250x ?/ ?mi250\b', 'mi250']  # the name of 740c, which either card can be

families:
  amd-mi300x: {tier: xlarge, names: [MI300X, MI300XHF], pci: [74a1, 74a9, 74b5, 74bd], anchor: "Azure ND96isr: 12 CPU, 231 GB"}
  amd-mi308x: {tier: xlarge, names: [MI308X, MI308, MI308XHF], pci: [74a2, 74a8, 74b6, 74bc], anchor: as amd-mi300x}
  amd-mi325x: {tier: xlarge, names: [MI325X, MI325], pci: [74a5, 74b9], anchor: "Supermicro G1: 16 CPU, 288 GB"}
  amd-mi350x: {tier: xlarge, names: [MI350X, MI350], pci: [75a0, 75b0], anchor: "Supermicro AS-8126GS: 16 CPU, 384 GB"}
  amd-mi355x: {tier: xlarge, names: [MI355X, MI355], pci: [75a3, 75b3], anchor: "OCI BM.GPU.MI355X.8: 16 CPU, 384 GB"}
  amd-mi250: {tier: medium, names: MI250, pci: 740c}
  amd-mi250x: {tier: medium, names: MI250X, pci: 7408, anchor: "Pawsey Setonix: 16 CPU, 64 GB"}
  amd-mi210: {tier: large, names: MI210, pci: [740f, 7410], anchor: "Dell PowerEdge R750xa: 16 CPU, 128 GB"}

  amd-mi25: {tier: fallback, names: MI25, pci: 6860}
  amd-mi100: {tier: fallback, names: [MI100, Arcturus], pci: [7388, 738c, 738e]}
  amd-mi300a: {tier: fallback, names: MI300A, pci: [74a0, 74b4]}
  amd-mi350p: {tier: fallback, names: MI350P, pci: [75a8, 75b8]}
  amd-ai-pro-r9700: {tier: fallback, names: R9700, pci: 7551}
  amd-pro-v620: {tier: fallback, names: V620, pci: [73a1, 73ae]}
  amd-pro-v710: {tier: fallback, names: V710, pci: [7460, 7461]}
  amd-pro-w7900: {tier: fallback, names: W7900, pci: [7448, 744a]}
  amd-strix-halo: {tier: fallback, names: [Strix Halo, 8050S, 8060S], pci: 1586}
