"""Texture classification and person detection."""
