"""The text of error messages: parameter names, validation errors and sanitisation."""
