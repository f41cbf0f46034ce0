"""The rewriter of each language."""

from bellglass.subjects.forcing.language import Rewriter


def rewriter(language: str) -> Rewriter:
    """Each is imported only for a subject that has its language."""
    if language == "python":
        from bellglass.subjects.forcing.python import rewriter as python

        return python
    if language == "shell":
        from bellglass.subjects.forcing.shell import rewriter as shell

        return shell
    from bellglass.subjects.forcing.javascript import rewriter as javascript

    return javascript
