"""Speaking to the subject. `connection` serves TCP by what `sniffing` finds, and `datagrams` serves the rest.

Each records through its `Flow`, and HTTP of either version through an `Exchange`.
"""
