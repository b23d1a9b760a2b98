"""What does that name mean? Data, and pure functions over it."""

from presets.resolve import Resolution, explain, resolve
from presets.table import Presets, load_presets
from presets.tiers import TIERS, Tier
from presets.yaml_file import PresetsError

__all__ = ["TIERS", "Presets", "PresetsError", "Resolution", "Tier", "explain", "load_presets", "resolve"]
