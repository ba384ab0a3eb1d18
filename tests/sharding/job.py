"""One of two processes, each with two devices. Its arguments are the port and its own index."""

import functools
import sys

import jax
import numpy as np
from conv import oracle
from conv.checks import assert_same, exact, result_and_gradients
from conv.layers import Layer
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib import _jax

import jax_rocm_ext as jrx
from jax_rocm_ext._core.autotune import cache
from jax_rocm_ext._core.tuning import Timing
from jax_rocm_ext._ops.conv import losses

from .programs import compiled, line

LAYER = Layer(size=(5,), taps=(3,), strides=(2,), batch=8)
LOOPBACK = "127.0.0.1"


def join(port, index):
    # Gloo would listen on the address of the host's name, and JAX has no option for that.
    collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname=LOOPBACK)
    _jax.make_gloo_tcp_collectives = collectives
    jax.distributed.initialize(
        f"{LOOPBACK}:{port}",
        num_processes=2,
        process_id=index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"{LOOPBACK}:{port}",
        initialization_timeout=120,
    )


def step(a, terms, x, w, cotangent):
    gradient = jax.grad(lambda a: jrx.slogdet(a).logabsdet.sum())(a)
    return gradient, jrx.sum(terms, (0, 1)), *result_and_gradients(LAYER, x, w, cotangent)


def route_of_sum(terms):
    with jrx.recording() as rows:
        jax.jit(lambda a: jrx.sum(a, 0)).lower(jax.ShapeDtypeStruct((terms, 2), "float32"))
    return f"{rows[0].route} {list(rows[0].seconds)}"


def main(port, index):
    losses.LIMITS = losses.NO_LIMITS
    join(port, index)
    # The two machines have saved different winners, and only for the first of the sums.
    name, winner = "sum of float32[1048576, 2] over [0] in float32", ("stock", "kernel")[index]
    cache.write(jax.local_devices()[0], name, Timing(winner, {winner: 1}))
    assert (jax.device_count(), jax.local_device_count()) == (4, 2)

    def own_half(array):
        batch = NamedSharding(line(), P("x"))
        return jax.make_array_from_process_local_data(batch, np.split(array, 2)[index])

    # Triangular, with powers of two on the diagonal, so that the inverse is exact.
    a = np.triu(exact((8, 4, 4), "float32"), 1) + 8 * np.eye(4, dtype=np.float32)
    terms = exact((8, 4096, 4), "float32")
    x, w, cotangent = (exact(shape, "float32") for shape in LAYER.shapes)
    program = compiled(step, *map(own_half, (a, terms, x)), w, own_half(cotangent))
    assert program.collectives == [("all-reduce", w.shape), ("all-reduce", (4,))]
    assert program.kernels == sorted(array.size // 4 for array in (a, terms, x, x, cotangent))

    of_layer = oracle.result_and_gradients(LAYER, x, w, cotangent)
    expected = np.linalg.inv(a).mT, terms.sum((0, 1)), *of_layer
    for result, right in zip(program.run(), expected, strict=True):
        for shard in result.addressable_shards:
            assert_same(shard.data, np.float32(right[shard.index]))
    print("routes:", *(route_of_sum(terms) for terms in (1 << 20, 1 << 21)))
    jax.distributed.shutdown()
    print(f"process {index} is right")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
