"""A verdict on one screen. `text.py` and `table.py` give the whole of it, for `--verbose`."""
