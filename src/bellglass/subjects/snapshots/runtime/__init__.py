"""What runs in the sandbox. It imports little, since every start pays for it, and needs Python 3.10 or later."""
