"""Running a controller on a robot."""
