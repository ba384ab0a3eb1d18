name: Report from your machine
description: A fault, a slow call, or just how it went. Reports are our only timings from AMD GPUs.
body:
  - type: textarea
    id: what
    attributes:
      label: What happened
      description: For a fault, give the smallest program that shows it, and what you expected.
    validations:
      required: true
  - type: input
    id: installation
    attributes:
      label: GPU, and how ROCm or CUDA was installed
      placeholder: MI300X, in rocm/jax:rocm7.14.1-jax0.10.0-py3.12
  - type: textarea
    id: selftest
    attributes:
      label: Output of selftest
      description: >-
        All that `python -m jax_rocm_ext selftest` prints. If the build failed, the end of what
        `pip install -v .` prints.
      render: text
    validations:
      required: true
  - type: textarea
    id: bench
    attributes:
      label: Benchmark results
      description: >-
        With nothing else on the device, run `python -m jax_rocm_ext bench --quick --json results.json`,
        and drop that file here. It holds the device's model, versions and timings. A run without
        `--quick` tells us more.
