"""The search for programs that this package makes worse, in value or in speed.

`generator` draws one of the `operations` and puts `contexts` around it, and `named` has the
programs that are always run. `trial` runs one beside stock JAX, and `search` runs many and reports.
"""
