"""Runs any ``train(trial)`` function and stores the result. Importing this loads no framework."""

from nlgrad.study.trial import Result, Trial

__all__ = ["Result", "Trial"]
