"""Starting Python from the saved memory of a process that has already imported the same libraries.

Snapshots are made before the skill runs, last for one vet, and are not in the record. A warm step reads one file for
each part of a library, and the rest are in the `import` step. Python starts cold if:

- The run is enforced, or the kernel refuses `PR_SET_MM_MAP` or moving the vDSO.
- The code does something else before its imports, has been changed, or is started with `-m` or an option.
- A file, variable or folder that the imports depend on differs, or the skill has a module that they looked for.
- The imports print, use the network, read the home, workspace or skill, leave something behind, or start an unusual
  program. The recorder decides that, and not the process.
- The imports ask for `sys.argv` or `__main__.__file__`, or a shell command expands `$PYTHONPATH`.
- A step died of a signal. It is run again, and no later step is warm.

A warm process has `ctypes` imported, and its shared imports come first. Its hash seed and addresses repeat, though
`random` and NumPy are seeded anew. The libraries' objects are frozen, so what code hangs on them is not finalised at
exit. What a library's C code looks for is not tracked, but for some well-known variables.
"""
