"""The rules, as plain values and pure functions. Nothing here does I/O, and time is an argument."""
