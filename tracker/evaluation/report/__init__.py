"""The outputs of an evaluation: the HTML report, its tables and plots, and the logs."""
