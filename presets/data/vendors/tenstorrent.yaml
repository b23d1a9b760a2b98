pci_vendor: 1e52

families:
  tenstorrent-grayskull: {tier: fallback, names: [Grayskull, e75, e150, e300], pci: faca}
  tenstorrent-wormhole: {tier: fallback, names: [Wormhole, n150, n150d, n150s, n300, n300d, n300s, galaxy-wh], pci: 401e}
  tenstorrent-blackhole:
    tier: fallback
    names: [Blackhole, p100, p100a, p150, p150a, p150b, p150c, p300, p300a, p300b, p300c, galaxy-bh, bh-scrappy]
    pci: b140
