"""How alike runs are.

Runs are of one set if they share the task or prompt, the agent and its version, the model, a study's condition, the
hashes of their skills, the names and sizes of their inputs, and their set-up. The sandbox, the recorder and limits make
no difference. Outside a study, all scripted models count as one. Traffic to the model is never counted.

`paper` counts reads and writes in the workspace and skills, and scores 1 for a type that neither run used. `focused`
also counts deletions, and changes anywhere.
"""
