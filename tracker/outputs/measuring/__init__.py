"""Kinematics in world units, zone occupancy and line crossings, computed from tracks."""
