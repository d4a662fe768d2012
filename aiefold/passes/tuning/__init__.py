"""`--aiefold-tune`: its search, and the writers of what it chooses."""
