"""The sets of a U-Net's Linear and Conv2d layers that methods train."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Layers:
    pattern: str
    """A regular expression that is found in the name of each layer of the set."""
    description: str

    def __contains__(self, layer: str) -> bool:
        return bool(re.search(self.pattern, layer))

    def __str__(self) -> str:
        return self.description


ALL_LAYERS = Layers("", "all Linear and Conv2d layers")
CROSS_ATTENTION = Layers(r"\.attn2\.", "cross-attention")
OUTSIDE_CROSS_ATTENTION = Layers(r"^(?!.*\.attn2\.)", "the layers outside cross-attention")
KEYS_AND_VALUES = Layers(r"\.attn2\.to_[kv]$", "cross-attention K and V")
SELF_ATTENTION = Layers(r"\.attn1\.", "self-attention")
ADAPTERS = Layers(r"\.attn2\.adapter\.", "its adapters")
