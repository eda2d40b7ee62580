"""Lists a lake's changes, compares two of its states, and returns it to an earlier one."""
