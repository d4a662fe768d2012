"""Turns what a sequence must move and await into pushes, BD ids, tokens and waits. It needs no MLIR."""
