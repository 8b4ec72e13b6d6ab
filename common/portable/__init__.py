"""What handles the user's code, either in our processes or in a worker of another Python.

That Python may have only version 3.10 and NumPy, and a `common` of its own. It loads this package
under another name, so imports here are relative, and reach no further than `base.errors` and
`base.seeds`.
"""
