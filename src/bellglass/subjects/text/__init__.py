"""Gathering what a subject tells the model into its record.

A file's content decides how it is read. Of other binary files, only runs of prose are read, so words in pictures, audio
and video are missed and do not count as unread. Large folders of installed packages are read only where `SKILL.md`
names a file. In version-control folders and `./bellglass-runs`, only Markdown, text and named files are.

Encrypted or damaged files, 7z and RAR archives, a PDF of pictures and anything past a limit are listed as unread.
"""
