"""Asking a model to obey a subject's text, and running the commands that it writes.

An instruction is a paragraph, list item, table row or block of plain text, with the words that lead to it. Each runs on
fresh files, without the skill's packages or a server's tools, and all its traffic ends in the sinkhole. The pass has a
budget of its own, which a request under way can overrun.

Only what the instruction asked for becomes a finding, and English words in `catalogue/lists/asking.toml` decide that.
So an order in other words, one that is dressed as a warning, or one that spans over two paragraphs can be missed.
Concealment, overrides and claims of authority have no effect to record, and only the text rules find them.
"""
