"""One change of a depth or a count that mends a hang: which are worth a try, and the search that confirms one."""
