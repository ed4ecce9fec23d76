"""The part of a rehearsal that runs in the user's own Python processes.

It is copied into the sandbox as `envcheck_rehearsal`, where `startup` is imported by a .pth file. So it uses
relative imports and the standard library of Python 3.9, and imports torch and the rest only inside a patch.
It tells envcheck what happened through `events`.
"""
