// The Python module that drives the device. It shares a library with the package's GPU module.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <stdexcept>
#include <vector>

#include "gpu/runtime/limits.h"
#include "plan/divider.h"
#include "runtime/device.h"
#include "runtime/global_memory.h"
#include "runtime/handler.h"
#include "specimens.h"

namespace executor {
namespace {

namespace nb = nanobind;

std::optional<jrx::gpu::CoreFamily> family_named(std::string_view name) {
  using enum jrx::gpu::CoreFamily;
  if (name == "default") return std::nullopt;
  if (name == "plain") return kPlain;
  if (name == "cdna") return kCdna;
  if (name == "rdna3") return kRdna3;
  if (name == "rdna4") return kRdna4;
  if (name == "nvidia") return kNvidia;
  throw nb::value_error("cores must be default, plain, cdna, rdna3, rdna4 or nvidia");
}

void configure(int wave, int max_blocks, int lds_bytes, int misalignment, unsigned seed,
               bool detect_races, unsigned sampled_blocks, std::string_view cores, int max_index,
               int max_chain, int blocked_rows) {
  if (wave != 32 && wave != 64) throw nb::value_error("wave must be 32 or 64");
  if (lds_bytes < 0 || lds_bytes > kMaxLdsBytes)
    throw nb::value_error("lds_bytes must be 0 to 64 KiB");
  if (misalignment < 0 || misalignment >= kLineBytes)
    throw nb::value_error("misalignment must be 0 to 127");
  const std::lock_guard lock(device_mutex);
  settings = {wave, max_blocks,   lds_bytes,      misalignment,
              seed, detect_races, sampled_blocks, family_named(cores)};
  jrx::gpu::initial_limits.max_index = max_index;
  jrx::gpu::initial_limits.max_chain = max_chain;
  jrx::gpu::initial_limits.blocked_rows = blocked_rows;
  ++device_number;
}

nb::tuple read_counters() {
  const std::lock_guard lock(device_mutex);
  return nb::make_tuple(counters.launches, counters.blocks, counters.bytes_read,
                        counters.bytes_written);
}

nb::capsule wrap_handler(nb::capsule gpu_handler) {
  XLA_FFI_Handler* handler = host_handler(reinterpret_cast<XLA_FFI_Handler*>(gpu_handler.data()));
  return nb::capsule(reinterpret_cast<void*>(handler));
}

std::vector<int> run_specimen(std::string_view name, std::vector<int> input, int64_t parameter,
                              int64_t blocks, int threads, int lds_bytes) {
  const std::lock_guard lock(device_mutex);
  std::vector<int> output(input.size());
  const size_t bytes = input.size() * sizeof(int);
  GlobalMemory memory;
  const Specimen arguments = {static_cast<const int*>(memory.add_operand(input.data(), bytes)),
                              static_cast<int*>(memory.add_result(output.data(), bytes)),
                              parameter};
  const jrx::Status status =
      launch_specimen(name, arguments, blocks, threads, lds_bytes, xla_stream());
  if (!status.ok()) throw std::runtime_error(status.message);
  memory.copy_results_to_host();
  return output;
}

// Each dividend's quotient, and then its remainder.
std::vector<int> divide(const std::vector<int>& dividends, int divisor) {
  const jrx::Divider divider(divisor);
  std::vector<int> results;
  for (int dividend : dividends) {
    const jrx::Division division = divider.divide(dividend);
    results.insert(results.end(), {division.quotient, division.remainder});
  }
  return results;
}

}  // namespace
}  // namespace executor

NB_MODULE(_controls, module) {
  module.def("configure", &executor::configure);
  module.def("counters", &executor::read_counters);
  module.def("divide", &executor::divide);
  module.def("host_handler", &executor::wrap_handler);
  module.def("run_specimen", &executor::run_specimen);
}
