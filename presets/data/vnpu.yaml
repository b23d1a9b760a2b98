# Ascend vNPU templates and chip totals, from Huawei's driver source and manuals. Memory is nominal.
# Columns: AI cores, memory in GiB, AI CPUs, VPC, VDEC, JPEGD, VENC, JPEGE.
# `names` is a pattern for the chip's name, as `ascend-<words>`. The first chip that fits is taken.

310p-48gb:
  names: '(310p\d?|snt3p3)-48(-?gi?b?)?'
  totals: [8, 48, 7, 12, 12, 16, 3, 8]
  templates:
    vir04: [4, 24, 4, 6, 6, 8, 2, 4]
    vir04_3c: [4, 24, 3, 6, 6, 8, 1, 4]
    vir02: [2, 12, 2, 3, 3, 4, 1, 2]
    vir02_1c: [2, 12, 1, 3, 3, 4, 0, 2]
    vir01: [1, 6, 1, 1, 1, 2, 0, 1]
    vir04_3c_ndvpp: [4, 24, 3, 0, 0, 0, 0, 0]
    vir04_4c_dvpp: [4, 24, 4, 12, 12, 16, 3, 8]

310p:
  names: '(310p\d?|snt3p3)(-24(-?gi?b?)?)?'
  larger: 310p-48gb  # prints the same name
  totals: [8, 24, 7, 12, 12, 16, 3, 8]
  templates:
    vir04: [4, 12, 4, 6, 6, 8, 2, 4]
    vir04_3c: [4, 12, 3, 6, 6, 8, 1, 4]
    vir02: [2, 6, 2, 3, 3, 4, 1, 2]
    vir02_1c: [2, 6, 1, 3, 3, 4, 0, 2]
    vir01: [1, 3, 1, 1, 1, 2, 0, 1]
    vir04_3c_ndvpp: [4, 12, 3, 0, 0, 0, 0, 0]
    vir04_4c_dvpp: [4, 12, 4, 12, 12, 16, 3, 8]

# The first generation takes any mix within its cores: its vNPUs share the AI CPUs and the media engines.
910a:
  names: '910(a|proa|premiuma)?'
  totals: [32, 32, 14]
  limits: [ai_cores, memory_gib]
  templates: &first-generation
    vir16: [16, 16, 7, 8, 8, 8, 0, 4]
    vir08: [8, 8, 3, 4, 4, 4, 0, 2]
    vir04: [4, 4, 1, 2, 2, 2, 0, 1]
    vir02: [2, 2, 1, 1, 1, 1, 0, 0]

910b:
  names: '910(b|prob)'
  totals: [30, 32, 14]
  limits: [ai_cores, memory_gib]
  templates: *first-generation

# Its media totals are not published. That the 910B1 and 910B2C share this set is unconfirmed.
910b2:
  names: '910b(1|2|2c)'
  totals: [24, 64, 6]
  templates:
    vir12_3c_32g: [12, 32, 3, 5, 1, 14, 0, 2]
    vir06_1c_16g: [6, 16, 1, 2, 0, 7, 0, 1]

910b3:
  names: '910b(3|4-1)'
  totals: [20, 64, 7, 9, 2, 24, 0, 4]
  templates:
    vir10_3c_32g: [10, 32, 3, 4, 1, 12, 0, 2]
    vir05_1c_16g: [5, 16, 1, 2, 0, 6, 0, 1]

910b4:
  names: '910b4'
  totals: [20, 32, 7, 9, 2, 24, 0, 4]
  templates:
    vir10_3c_16g: [10, 16, 3, 4, 1, 12, 0, 2]
    vir10_3c_16g_nm: [10, 16, 3, 0, 0, 0, 0, 0]
    vir10_4c_16g_m: [10, 16, 4, 9, 2, 24, 0, 4]
    vir05_1c_8g: [5, 8, 1, 2, 0, 6, 0, 1]
