from types import SimpleNamespace


def from_name(name, *, n_cols=1):
    return SimpleNamespace(name=name, cols=n_cols or {"npu1": 4, "npu2": 8}[name])
