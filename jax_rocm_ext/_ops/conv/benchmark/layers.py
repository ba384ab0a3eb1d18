"""The layers that the benchmark of transposed convolutions runs."""

import dataclasses
import math

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Layer:
    """Its padding makes the result `stride` times as long as the input, as in a decoder.

    PyTorch cannot pad an even kernel so without a stride, and that result is one element shorter.
    """

    batch: int
    size: Shape
    inputs: int  # channels, in all groups
    outputs: int
    taps: int  # along each axis
    stride: int
    groups: int = 1
    dilation: int = 1
    keeps_batch: bool = False  # the row is about a small batch, on a GPU too

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def padding(self) -> int:
        """As PyTorch counts it: what is cut from each end of the result."""
        return max(math.ceil((self.span - self.stride) / 2), 0)

    @property
    def output_padding(self) -> int:
        return min(self.stride - self.span + 2 * self.padding, max(self.stride, self.dilation) - 1)

    @property
    def result_size(self) -> Shape:
        last = self.span - 2 * self.padding + self.output_padding
        return tuple((size - 1) * self.stride + last for size in self.size)

    @property
    def shapes(self) -> tuple[Shape, Shape, Shape]:
        """Those of the input, the weights and the result, in PyTorch's order of axes."""
        return (
            (self.batch, self.inputs, *self.size),
            (self.inputs, self.outputs // self.groups, *(self.taps,) * self.rank),
            (self.batch, self.outputs, *self.result_size),
        )

    @property
    def operations(self) -> int:
        """Two for each weight and position of the input, even where the padding cuts the term."""
        return 2 * self.batch * math.prod(self.size) * math.prod(self.shapes[1])


MAIN = {
    "dcgan": Layer(16, (16, 16), 256, 128, taps=4, stride=2),
    "dcgan-last": Layer(16, (32, 32), 64, 3, taps=4, stride=2),
    "unet": Layer(2, (64, 64), 128, 64, taps=2, stride=2),
    "odd-kernel": Layer(8, (28, 28), 128, 128, taps=3, stride=2),
    "no-stride": Layer(8, (28, 28), 64, 64, taps=3, stride=1),
    "vocoder": Layer(2, (256,), 256, 128, taps=16, stride=8),
    "unet-3d": Layer(1, (16, 16, 16), 64, 32, taps=2, stride=2),
    "odd-kernel-3d": Layer(1, (16, 16, 16), 32, 32, taps=3, stride=2),
    "resnext": Layer(8, (28, 28), 128, 128, taps=3, stride=2, groups=32),
    "depthwise": Layer(8, (56, 56), 64, 64, taps=4, stride=2, groups=64),
}

SWEEP = {
    "ragged": Layer(5, (23, 31), 100, 70, taps=3, stride=2),
    "ragged-narrow": Layer(7, (37, 29), 33, 17, taps=4, stride=2),
    "large-weights": Layer(1, (4, 4), 512, 512, taps=4, stride=2, keeps_batch=True),
    "tiny": Layer(1, (8, 8), 16, 8, taps=3, stride=2, keeps_batch=True),
    "pointwise": Layer(8, (28, 28), 256, 96, taps=1, stride=1),
    "pointwise-gaps": Layer(8, (14, 14), 256, 128, taps=1, stride=2),
    "dilated": Layer(4, (33, 33), 64, 64, taps=3, stride=1, dilation=4),
    "dilated-stride": Layer(4, (33, 33), 64, 48, taps=3, stride=2, dilation=3),
    "kernel-5": Layer(8, (16, 16), 128, 64, taps=5, stride=2),
    "kernel-7": Layer(2, (45, 45), 32, 32, taps=7, stride=2),
    "stride-3": Layer(3, (999,), 96, 48, taps=7, stride=3),
    "3-to-3": Layer(4, (127, 127), 3, 3, taps=4, stride=2),
    "3-to-64": Layer(4, (63, 63), 3, 64, taps=3, stride=2),
    "16-to-8": Layer(4, (64, 64), 16, 8, taps=4, stride=2),
    "vocoder-last": Layer(4, (8191,), 32, 1, taps=8, stride=4),
    "groups-of-2": Layer(8, (27, 27), 96, 96, taps=3, stride=2, groups=48),
    "groups-of-8": Layer(8, (14, 14), 256, 256, taps=3, stride=2, groups=32),
    "groups-of-16": Layer(5, (21, 21), 192, 192, taps=3, stride=2, groups=12),
    "groups-of-32": Layer(8, (28, 28), 128, 128, taps=3, stride=2, groups=4),
    "multiplier": Layer(4, (45, 45), 40, 80, taps=3, stride=2, groups=40),
    "depthwise-1d": Layer(4, (2001,), 96, 96, taps=12, stride=2, groups=96),
    "depthwise-3d": Layer(2, (13, 15, 17), 24, 24, taps=3, stride=2, groups=24),
    "depthwise-7": Layer(8, (27, 27), 100, 100, taps=7, stride=1, groups=100),
    "depthwise-rgb": Layer(4, (127, 127), 3, 3, taps=4, stride=2, groups=3),
}


@dataclasses.dataclass(frozen=True)
class Use:
    """A layer in the type and the layout in which it is met."""

    layer: Layer
    dtype: str
    layout: str


# Users have reported these as slow on a GPU.
REPORTED = {
    "wide-upsample": Use(
        Layer(1, (128, 128), 512, 256, taps=3, stride=2, keeps_batch=True), "bfloat16", "first"
    ),
    "volume-last": Use(
        Layer(1, (64, 64, 32), 64, 1, taps=3, stride=2, keeps_batch=True), "bfloat16", "first"
    ),
    "inverse-stft": Use(
        Layer(4, (251,), 513, 1, taps=1024, stride=256, keeps_batch=True), "float32", "first"
    ),
    "depthwise-one": Use(
        Layer(1, (124, 124), 256, 256, taps=3, stride=1, groups=256, keeps_batch=True),
        "float32",
        "last",
    ),
}

# The depthwise and grouped layers of well-known networks, at the batches that they train with.
TRAINING = {
    "mobilenet": Use(Layer(32, (28, 28), 192, 192, 3, stride=1, groups=192), "float32", "last"),
    "convnext": Use(Layer(32, (28, 28), 192, 192, 7, stride=1, groups=192), "bfloat16", "last"),
    "mamba": Use(Layer(8, (1024,), 768, 768, 4, stride=1, groups=768), "bfloat16", "first"),
    "conformer": Use(Layer(32, (500,), 256, 256, 31, stride=1, groups=256), "float32", "first"),
    "resnext-4": Use(Layer(32, (56, 56), 128, 128, 3, stride=1, groups=32), "bfloat16", "last"),
    "resnext-8": Use(Layer(32, (28, 28), 256, 256, 3, stride=1, groups=32), "float32", "first"),
}
