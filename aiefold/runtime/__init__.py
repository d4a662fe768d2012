"""Running a design with data: its inputs, its kernels, and the back ends."""
