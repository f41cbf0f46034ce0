"""Starting Python from the saved memory of a process that has already imported the same libraries.

Snapshots are made before the skill runs, last for one vet, and are not in the record. A warm step reads one file for
each part of a library, and the rest are in the `import` step. Python starts cold if:

- The run is enforced, or the kernel refuses `PR_SET_MM_MAP` or moving the vDSO.
- The code does something else before its imports, has been changed, or is started with `-m` or an option. The same
  goes for a module beside it that makes the imports. Of a `try` that survives a failure, only the first one counts.
- A file, variable or folder that the imports depend on differs, or the skill has a module that they looked for or
  that the code imports before them.
- The imports print, use the network, read their input, a decoy, the workspace or the skill, leave something behind, or
  start an unusual program. The recorder decides that, and not the process.
- The imports asked for `sys.argv` or `__main__.__file__`, and the command is not a bare `python -c`.
- A shell command expands `$PYTHONPATH`.
- A step died of a signal. It is run again, and no later step is warm.

A warm process has `ctypes` imported, and its shared imports come first. Its hash seed and addresses repeat, though
`random` and NumPy are seeded anew. The files that a library's C code opens are tracked, but not those that it only
tests with `stat` or `access`, and of the variables that it reads only the well-known ones.
"""
