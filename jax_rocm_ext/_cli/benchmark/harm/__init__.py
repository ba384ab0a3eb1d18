"""The search for programs that this package makes worse, in value or in speed.

Each operation says how to draw a call of it, and names some programs that are always run.
`generator` puts `contexts` around a call, `trial` runs one program beside stock JAX, and `search`
runs many and reports.
"""
