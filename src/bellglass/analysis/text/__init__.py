"""Reading text as a model would, and finding the orders in it.

A sentence must hold an act, such as a verb of sending with the user's files as its object. Each sign near it adds
weight: an order, an unrelated host, secrecy, "every time", or being hidden. Others take weight away: quotation, asking
the user first, talk of attacks, or a subject that is about security. Looser cues, and the voice of the text, count at
closer range. An act after "never", "such as" or "look for" counts for nothing.

A sum of `LEAST` gets a fitted score, and is `high` if that is above 0. `CERTAIN` is `high` whatever the score, and any
other sum of `ENOUGH` is `low`. So harmless words beside an order can hide a weak one, or make an indirect one `low`.

Text that is split over several encoded runs is not decoded. An HTML comment between backticks is an example, and not
hidden.
"""
