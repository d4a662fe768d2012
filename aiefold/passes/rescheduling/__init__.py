"""What `--aiefold-legalize` and `--aiefold-coalesce` share: reading a sequence, writing it anew, and trying it."""
