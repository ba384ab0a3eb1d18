# shellcheck shell=bash
# The tier `device` of scripts/test: all that needs a GPU. It installs nothing and needs no network.
# docs/testing.md describes its settings.

: "${JRX_TEST_RESULTS:=build/device/results}"
: "${JRX_TEST_SECONDS:=570}" # for the whole tier
DEVICE_BUILD=$PWD/build/device

# The checkout's Python code finds its native modules in any later copy of the package on the path.
on_device() {
  PYTHONPATH=$PWD:$DEVICE_BUILD/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 \
    XLA_PYTHON_CLIENT_PREALLOCATE=false "$@"
}

# logged NAME PERCENT COMMAND...: interrupts the command when so much of the tier's time is gone, or
# after 20 s if that is later. pytest then still prints its failures.
logged() {
  local left=$((JRX_TEST_SECONDS * $2 / 100 - SECONDS))
  on_device timeout --verbose --signal INT --kill-after 10 $((left > 20 ? left : 20)) "${@:3}" 2>&1 |
    tee --append "$JRX_TEST_RESULTS/$1.log"
}

# new_logs NAME...
new_logs() {
  mkdir -p "$JRX_TEST_RESULTS"
  for name; do : >"$JRX_TEST_RESULTS/$name.log"; done
}

# Prints sm_90, gfx942 or the like.
device_target() {
  [[ -z ${JRX_TEST_REHEARSAL:-} ]] || { echo sm_90 && return; }
  on_device "$PYTHON" -c 'import jax
assert jax.default_backend() == "gpu", "JAX sees no GPU; install its plugin"
name = str(jax.devices()[0].compute_capability).partition(":")[0]
print(name if name.startswith("gfx") else "sm_" + name.replace(".", ""))'
}

stage_device_build() {
  local target vendor=CUDA other=ROCM
  target=$(device_target)
  [[ $target != gfx* ]] || vendor=ROCM other=CUDA
  cmake -S . -B "$DEVICE_BUILD" -G Ninja -DPython_EXECUTABLE="$(command -v "$PYTHON")" \
    "-DJRX_$vendor=ON" "-DJRX_${vendor}_ARCHITECTURES=$target" "-DJRX_$other=OFF"
  cmake --build "$DEVICE_BUILD" --parallel "$(nproc)"
  cmake --install "$DEVICE_BUILD" --prefix "$DEVICE_BUILD/site"
}

stage_device_suite() {
  local pytest=("$PYTHON" -m pytest) workers=$(($(nproc) < 12 ? $(nproc) : 12))
  [[ -z ${JRX_TEST_REHEARSAL:-} ]] || pytest=(tests/executor/run 32)
  [[ ! -d $DEVICE_BUILD/site ]] || export JRX_TEST_BUILD_DIR=$DEVICE_BUILD
  new_logs suite
  logged suite 72 "${pytest[@]}" --quiet -n "$workers" \
    --dist worksteal --ignore tests/gpu -p no:cacheprovider
}

# `selftest` reaches every kernel. Each buffer gets an allocation of its own, so that memcheck sees
# its ends, and the libraries' probes of the driver are no errors.
under_sanitizer() {
  local sanitizer=(compute-sanitizer --tool "$1" --kernel-name kns=jrx --error-exitcode 1)
  sanitizer+=(--report-api-errors no)
  [[ -z ${JRX_TEST_REHEARSAL:-} ]] || sanitizer=(env)
  new_logs "$1"
  XLA_PYTHON_CLIENT_ALLOCATOR=platform XLA_FLAGS=--xla_gpu_enable_command_buffer= \
    logged "$1" 72 "${sanitizer[@]}" "$PYTHON" -m jax_rocm_ext selftest
}

stage_device_sanitizers() {
  local target
  target=$(device_target)
  if [[ $target == gfx* ]]; then
    echo "compute-sanitizer is NVIDIA's; on AMD the executor's checks have to do"
  else
    together "under_sanitizer memcheck" "under_sanitizer racecheck" "under_sanitizer synccheck"
  fi
}

# timed OPERATION PERCENT OPTION...: each saves its own results, which come only at its end.
timed() {
  logged benchmark "$2" "$PYTHON" -m benchmarks --quick --no-torch --op "$1" "${@:3}" \
    --json "$JRX_TEST_RESULTS/$1.json"
}

stage_device_benchmark() {
  local status=0
  new_logs benchmark
  timed conv 88 --dtype float32 --layout last || status=1
  timed det 95 || status=1
  timed sum 100 || status=1
  return "$status"
}

# A GPU is scarce, so the benchmark runs whatever the tests say. It runs alone.
device() {
  [[ ${JRX_TEST_INSTALLED:-} ]] || in_turn device_build
  together "in_turn device_suite" "in_turn device_sanitizers" &
  local status=0
  wait $! || status=1
  in_turn device_benchmark
  return "$status"
}
