"""Turns results into tables and figures. Nothing here loads torch."""
