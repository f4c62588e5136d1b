"""The command line: arguments, exit codes and progress. One module per command."""
