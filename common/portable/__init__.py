"""What handles the user's own code, either in our processes or in a bare worker.

A bare worker is another interpreter, which may have only Python 3.10 and NumPy, and a `common` of
its own. It loads this package under another name, so imports here are relative, and reach no
further than `base.errors` and `base.seeds`.
"""
