"""What is known of a row before it is scored: scales, the clock, cycles, and the signals made of them."""
