"""What is found of a series before any model: its step, its calendar, its cycles, and if it is a total."""
