"""Three seconds of speech from the vocoder of Piper's voice en_US-ljspeech-medium.

ONNX Runtime runs the published graph, and JAX the same graph node by node, with channels first.
"""

import functools
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from jax import lax

from benchmarks.programs import Program

_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_INPUT, _OUTPUT = "/Mul_7_output_0", "/dec/Tanh_output_0"
_SHAPE = 1, 192, 259  # a frame is 256 samples at 22,050 Hz
_LAYOUTS = "NCH", "OIH", "NCH"


def _apply(node: onnx.NodeProto, *operands: jax.Array) -> jax.Array:
    given = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
    match node.op_type:
        case "Constant":
            return jnp.asarray(onnx.numpy_helper.to_array(given["value"]))
        case "LeakyRelu":
            return jax.nn.leaky_relu(operands[0], given["alpha"])
        case "Conv" | "ConvTranspose":
            x, weights, *bias = operands
            arguments = x, weights, given["strides"], [tuple(given["pads"])]
            options = {"rhs_dilation": given["dilations"], "dimension_numbers": _LAYOUTS}
            if node.op_type == "Conv":
                y = lax.conv_general_dilated(*arguments, **options)
            else:
                y = lax.conv_transpose(
                    *arguments, **options, transpose_kernel=True, use_consistent_padding=True
                )
            return y + bias[0][:, None] if bias else y
    functions: dict[str, Any] = {"Add": jnp.add, "Div": jnp.divide, "Tanh": jnp.tanh}
    return functions[node.op_type](*operands)


def _vocoder() -> onnx.ModelProto:
    voice = onnx.load(hf_hub_download(*_VOICE))
    ends = (
        onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None)
        for x in (_INPUT, _OUTPUT)
    )
    voice.graph.value_info.extend(ends)
    return onnx.utils.Extractor(voice).extract_model([_INPUT], [_OUTPUT])


def build() -> Program:
    model = _vocoder()

    @jax.jit
    def speak(values: dict[str, jax.Array]) -> jax.Array:
        for node in model.graph.node:
            values[node.output[0]] = _apply(node, *(values[name] for name in node.input))
        return values[_OUTPUT]

    codes = {_INPUT: np.random.default_rng(0).standard_normal(_SHAPE, np.float32)}
    weights = {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return Program(
        functools.partial(speak, jax.device_put(weights | codes)),
        rivals={"ONNX Runtime": functools.partial(session.run, None, codes)},
    )
