"""The values that are part of the key of each of JAX's caches.

Making one is not thread-safe and outdates those caches. So all are made here, when the package is
imported, and none by a module that is loaded on first use.
"""

import jax

operations = jax.make_user_context(frozenset())
observer = jax.make_user_context()  # of the lowerings; a new one has none cached
unpad_record = jax.make_user_context()
