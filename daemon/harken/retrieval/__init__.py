"""Search by example: find the sounds that are like a given one."""
