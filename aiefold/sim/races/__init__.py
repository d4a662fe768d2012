"""The runs on vector clocks with which `check` looks for races on tile memory."""
