"""Renders a project's video with an effect: an overlay, a blur or a crop that follows targets."""
