"""Hypothesis strategies that damage bytes and JSON."""

import json

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_NUMBERS = [-(2**63), -1, 0, 1, 2, 3, 4, 5, 9, 64, 2**31, 2**63 - 1, 2**63, 10**30]
_OTHERS = [None, True, False, 0.5, 1e300, "", "n", "\ud800", [], [[]], {}]
_DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float8_e4m3fn"]


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


# Hypothesis's own choices favour the start of a range, which would leave most of a file alone.
randoms = st.randoms(use_true_random=True)


def altered_bytes(content, random):
    """`content` with a byte changed, a run removed or repeated, or its end cut off."""
    start = random.randrange(len(content))
    end = start + random.randint(1, 8)
    changed = [content[start] ^ (1 << random.randrange(8)), random.randrange(256)]
    return random.choice(
        [
            *(content[:start] + bytes([byte]) + content[start + 1 :] for byte in changed * 3),
            content[:start] + content[end:],
            content[:end] + content[start:],
            content[:start],
        ]
    )


def altered_json(text, random):
    """`text` with one value replaced, removed or repeated; mostly by one of the same type."""
    root = json.loads(text)
    places = list(_places(root))
    parent, key = random.choice(places)
    value, action = parent[key], random.random()
    if action < 0.15:
        del parent[key]
    elif action < 0.3 and isinstance(parent, list):
        parent.insert(key, value)
    elif action < 0.4:
        parent[key] = random.choice(_OTHERS + _NUMBERS)
    elif type(value) is int:
        parent[key] = random.choice(_NUMBERS)
    elif value in _DTYPES:
        parent[key] = random.choice(_DTYPES)
    else:
        alike = [each[at] for each, at in places if type(each[at]) is type(value)]
        parent[key] = json.loads(json.dumps(random.choice([*alike, type(value)()])))
    return json.dumps(root)


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
