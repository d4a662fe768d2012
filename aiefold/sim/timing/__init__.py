"""Time: one run without data logs who waits for whom, and the log is then clocked with any costs."""
