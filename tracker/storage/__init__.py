"""File handling that every layer shares: atomic writes, output checks, model and YAML files."""
