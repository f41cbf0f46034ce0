"""How much of a skill or server ran, by its statements.

Whatever the share, the verdict is `inconclusive` if:

- A shipped file or hook could not be rewritten or was never entered, or a program in another language never started.
- A script or hook failed, and too few of its own statements ran. Under `--no-force` the failure alone counts.
- A missed statement can send, run, decode or delete, or names a host or a secret. A `--min-reach` below the default
  accepts that.
- Text is decrypted with the date or the machine's or user's name, or a script decoded another that a later command ran.
"""
