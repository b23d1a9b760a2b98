"""The other systems' keys that no profile writes. An operator must hear of them before that system goes."""

import re
from collections.abc import Iterable

# By the first word of a profile's name. GFD's timestamp is left out: nothing can select on it.
_KEYS = {
    "gfd": r"nvidia\.com/((gpu|mig-.+)\.(replicas|sharing-strategy)|mps\.capable)",
    "amd": r"beta\.amd\.com/gpu\.firmware\..+",
    "ascend": r"huawei\.com/(topotree\..+|(Ascend910|npu)-(Network)?Recover)",
    "gpustack": r"general\.feature\.gpustack\.ai/.+",
}


def is_unknowable(key: str, profiles: Iterable[str]) -> bool:
    systems = {profile.partition("-")[0] for profile in profiles}
    return any(re.fullmatch(pattern, key) for system, pattern in _KEYS.items() if system in systems)
