"""From records to the profile that allows what they did.

Install steps and forced paths are left out. An input is granted by its top-level file or folder, and the whole
workspace once there are many, or a new top-level name is made. A path in the home is granted by its program's folder.
No folder is granted that would cover a finding, and a protected folder is never granted for the sake of one file in it.
"""
