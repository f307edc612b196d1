"""The machines that drive the kernels. They know arrays and slots, not column names or frames."""
