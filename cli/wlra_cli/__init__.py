"""The `wlra` command."""
