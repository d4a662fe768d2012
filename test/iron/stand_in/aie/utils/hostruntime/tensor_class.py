import numpy as np


class CPUOnlyTensor:
    DEVICES = ("cpu",)

    def __init__(self, shape_or_data, dtype=np.uint32, device="cpu"):
        if device not in self.DEVICES:
            raise ValueError(f"Unsupported device: {device}")
        self.data = np.array(shape_or_data, dtype)

    def to(self, target_device):
        return self

    def numpy(self):
        return self.data
