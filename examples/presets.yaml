families:
  nvidia-h20: large  # gives an unlisted card a tier
  nvidia-t4: {tier: medium}  # changes a listed one's
  hygon-bw150:  # adds a family, and says how to know it
    tier: large
    names: [BW150]
    pci: ["1d94:6320"]
