- id: bellglass
  name: Bellglass (reads skills, runs no code)
  description: Find orders in the text of agent skills and plugins that would harm whoever installs them.
  entry: bellglass vet --pre-commit
  language: python
  # All files go to one process, which reads each skill once.
  require_serial: true
