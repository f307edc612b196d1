"""What is believed: cells, heads and the Pyro models. Nothing here updates or does I/O."""
