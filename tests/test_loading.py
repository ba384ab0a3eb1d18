"""Importing the package, and living without its native modules."""

import ast
import importlib
import inspect

import jax
import pytest
import routes
from fresh_python import output_of
from jax.sharding import AxisType

import jax_rocm_ext as jrx
from jax_rocm_ext._core import backends

pytestmark = pytest.mark.no_kernel


def test_import_loads_next_to_nothing_and_no_name_disturbs_jax():
    code = """
        import sys
        import jax
        from jax._src import config, xla_bridge

        settings, modules = dict(jax.config.values), set(sys.modules)
        import jax_rocm_ext

        print(*sorted(set(sys.modules) - modules))
        assert set(jax_rocm_ext.__all__) <= set(dir(jax_rocm_ext))

        cache_key = config.trace_context()
        from jax_rocm_ext import *

        assert "jax.extend" not in sys.modules, "take its names from _core.compat"
        assert config.trace_context() == cache_key, "make contexts in _core/contexts.py"
        assert not xla_bridge.backends_are_initialized()
        assert jax.config.values == settings
        print([name for name in ("cpu", "rocm", "cuda") if f"jax_rocm_ext._{name}" in sys.modules])
    """
    on_import, native = output_of(code).splitlines()
    assert on_import.split() == [
        "jax_rocm_ext",
        "jax_rocm_ext._core",
        "jax_rocm_ext._core.contexts",
    ]
    assert native == "[]"


def test_type_checkers_see_the_names_that_are_loaded():
    declared = {
        alias.name: node.module
        for branch in ast.parse(inspect.getsource(jrx)).body
        if isinstance(branch, ast.If)
        for node in branch.body
        for alias in node.names
    }
    assert sorted(declared) == sorted(jrx.__all__)
    for name, module in declared.items():
        assert getattr(jrx, name) is getattr(importlib.import_module(module), name)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'jax_rocm_ext' has no attribute 'slogdets'"):
        _ = jrx.slogdets


def test_first_use_within_a_jit_traces_it_once():
    code = """
        import jax
        import numpy as np
        import jax_rocm_ext as jrx

        def first_use(a):
            print("traced")
            for name in jrx.__all__:
                getattr(jrx, name)
            return jrx.det(a)

        jitted = jax.jit(first_use)
        with jax.checking_leaks():
            print(*(jitted(2 * np.eye(5, dtype=np.float32)) for _ in range(2)))
    """
    assert output_of(code).split() == ["traced", "32.0", "32.0"]


_FAILURES = {
    "missing": ("raise ImportError('no such module')", "no such module"),
    "unloadable": ("raise OSError('undefined symbol')", "undefined symbol"),
    "newer-ffi": ("module.ffi_version = (0, 999)", "built for XLA FFI (0, 999)"),
}


@pytest.mark.parametrize(("failure", "reason"), _FAILURES.values(), ids=list(_FAILURES))
def test_fallback_warns_once_and_native_raises(failure, reason):
    code = f"""
        import warnings
        import jax.numpy as jnp
        import numpy as np
        import jax_rocm_ext as jrx
        from jax_rocm_ext._core import backends

        def broken(platform, working=backends.import_module):
            module = working(platform)
            {failure}
            return module

        backends.import_module = broken
        a = np.array([[2.0, 0.0], [1.0, 4.0]])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert jrx.inv(a)[1, 1] == 0.25
            assert jrx.slogdet(a).sign == 1
            assert jnp.sum(a) == 7
        assert [warning.category for warning in caught] == [backends.FallbackWarning]
        print(caught[0].message)
        try:
            jrx.inv(a, implementation="native")
        except NotImplementedError as error:
            print(error)
    """
    warning, error = output_of(code).splitlines()
    assert reason in warning
    assert reason in error


def test_a_probe_tells_a_registered_target_from_one_that_is_not():
    """Also in the middle of lowering a sharded program, which is when a back end loads."""
    device, module = jax.devices()[0], backends.load(routes.platform()).module
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("x",), (AxisType.Explicit,))):
        with routes.kernels_called() as calls:
            backends.prove_registration(next(iter(module.targets)), device)
        assert not calls
        with pytest.raises(RuntimeError, match=r"has not accepted the kernels \(.*nonesuch"):
            backends.prove_registration("nonesuch", device)


def test_persistent_cache_serves_a_new_process(tmp_path):
    code = """
        import jax
        import numpy as np
        import jax_rocm_ext as jrx

        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        det = np.asarray(jrx.det(2 * np.eye(5, dtype=np.float32), implementation="native"))
        print(det, events.count("/jax/compilation_cache/cache_hits"))
    """
    environment = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert [output_of(code, **environment) for _ in range(2)] == ["32.0 0", "32.0 1"]
