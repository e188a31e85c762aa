"""Worlds, mazes, sensors, motion and tasks; the 2D and the PyBullet robot."""
