"""Tests of differential item functioning (DIF) between groups."""
