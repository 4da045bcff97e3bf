"""A machine's rule for mail from other people."""

from collections.abc import Mapping
from typing import Literal

Rule = Literal["accept", "hold", "refuse"]
EVERYONE = ""


def rule_for(person: str, owner: str, rules: Mapping[str, Rule], *, acts_unchecked: bool) -> Rule:
    if person == owner:
        return "accept"
    return rules.get(person) or rules.get(EVERYONE) or ("hold" if acts_unchecked else "accept")
