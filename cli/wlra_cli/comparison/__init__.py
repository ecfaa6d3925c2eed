"""The tables and figures of `wlra compare`."""
