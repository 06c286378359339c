"""Plug-ins: snapshots of their files, and the loading of the objects that a config names."""
