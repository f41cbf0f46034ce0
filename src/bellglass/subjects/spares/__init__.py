"""Spare sandboxes, in which a subject's runs on fresh files are made ahead of time.

The main sandbox goes through the subject's steps in their order. It offers the jobs that it knows it will come to, and
takes each one's steps into the record at the place where it would have made them. So the record and the findings are
in the same order on any number of cores. No run is thrown away: one that nothing took is added at the end.
"""
