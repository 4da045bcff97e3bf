"""Numbered bodies of varied words. Any process can make any of them, so a reader can check what it got."""

import random
from functools import cache
from itertools import accumulate

SIZE = 256
_DIGITS = 8
_WORDS = 150_000
_LETTERS = "eeeeeetttttaaaaooooiiinnnssshhrrrddllcumwfgypbvk"


@cache
def vocabulary() -> list[str]:
    """The commonest first."""
    chance = random.Random(0)
    return list(dict.fromkeys("".join(chance.choices(_LETTERS, k=chance.randint(2, 9))) for _ in range(20_000)))


@cache
def _prose() -> tuple[str, list[int]]:
    """A long text whose words follow Zipf's law, and the places in it where a body may start."""
    weights = [1 / rank for rank in range(1, len(vocabulary()) + 1)]
    words = random.Random(1).choices(vocabulary(), weights, k=_WORDS)
    return " ".join(words * 2), [0, *accumulate(len(word) + 1 for word in words)]


def body(number: int, size: int = SIZE) -> str:
    """Exactly `size` bytes."""
    text, starts = _prose()
    start = starts[number * 7919 % _WORDS]
    return f"{number:0{_DIGITS}d} {text[start : start + size - _DIGITS - 1]}"


def number_of(text: str) -> int:
    return int(text[:_DIGITS])


_prose()  # on import, so that forked workers share it
