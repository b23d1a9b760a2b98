# Named layouts for `accelscout run --vnpu-layouts`. A Node's label accelscout.io/vnpu-layout picks one.
layouts:
  whole: {all: []}
  halves: {all: [vir04, vir04_3c]}
  small: {all: {vir02: 3, vir02_1c: 1}}
