"""Ability scores, calibrations, and checks of model fit."""
