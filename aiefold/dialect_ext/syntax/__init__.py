"""The spellings of the aie and aiex ops, as one table that both reading and printing follow. Text only."""
