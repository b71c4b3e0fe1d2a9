"""Exercises: a sheet for each student, feedback on their work, and marking."""
