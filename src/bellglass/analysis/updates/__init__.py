"""What is made from judged records of a subject: a diff of two versions, and an entry for the lock file.

Subjects are paired by plugin, kind and name. Decoys, random names, package caches, and times and ids in a prompt or
resource are no change. Forcing gets further on an idle machine, so between vets of the same content only a new observed
capability, or a new finding above `low`, counts. Nothing is called removed if the new record has a gap.
"""
