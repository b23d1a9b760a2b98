# One layout for every chip of a pool of 310P nodes. `accelscout vnpu layouts 310P3` lists those that fill a chip.
all: [vir04, vir02, vir02_1c]
