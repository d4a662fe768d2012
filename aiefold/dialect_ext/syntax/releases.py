"""The mlir-aie releases whose syntax differs."""

Releases = frozenset[str]

#: The last also has the forms that no release is confirmed to have. They are kept, but never introduced.
_IN_ORDER = ("2025", "1.3", "1.4", "1.4.3", "1.4.4", "1.4.5")
#: What `--syntax` can convert to.
TARGETS = _IN_ORDER[1:]
#: Which release to print for, where the input would suit several.
_PREFERRED = ("1.4", "1.4.5", "1.4.4", "1.4.3", "1.3", "2025")


def between(first: str, last: str) -> Releases:
    return frozenset(_IN_ORDER[_IN_ORDER.index(first) : _IN_ORDER.index(last) + 1])


def since(first: str) -> Releases:
    return between(first, _IN_ORDER[-1])


def until(last: str) -> Releases:
    return between(_IN_ORDER[0], last)


def preferred(releases: Releases) -> str:
    return min(releases, key=_PREFERRED.index)


ALL = frozenset(_IN_ORDER)
