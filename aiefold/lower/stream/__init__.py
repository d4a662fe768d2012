"""The instruction stream (TXN version 0.1) that the firmware runs: insts.bin."""
