"""What happens before what, under every timing: the ground of the proof's trace and of `races/`."""
