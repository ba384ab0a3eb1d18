#include "devices.h"

#include <hip/hip_runtime.h>
#include <matrix_models.h>

#include "cpu/dispatch.h"

namespace fuzz {
namespace {

// A huge problem takes millions of grids, so the device fails after these.
constexpr int kMaxLaunches = 32;

jrx::gpu::Limits limits;
int launches;

}  // namespace

jrx::cpu::Pool any_pool(Input& input) {
  return {input.one_of({1, 2, 7, 64}), [](std::function<void()> task) { task(); }};
}

void launch_on_any_gpu(Input& input,
                       const std::function<jrx::Status(const jrx::gpu::Limits&)>& launch) {
  limits.max_blocks = input.one_of<int64_t>({INT32_MAX, UINT32_MAX / 1024, 3});
  limits.compute_units = input.one_of({304, 1, 1024});
  limits.max_index = input.one_of<int64_t>({INT32_MAX, INT32_MAX, 1 << 12});
  limits.max_chain = input.one_of({4096, 4096, 16});
  launches = 0;
  const jrx::Status status = launch(limits);
  REQUIRE(launches > 0 && status.ok() == (launches <= kMaxLaunches));
}

}  // namespace fuzz

hipError_t hipLaunchKernel(const void*, dim3 blocks, dim3 threads, void**, size_t lds_bytes,
                           hipStream_t) {
  REQUIRE(blocks.x >= 1 && blocks.x <= fuzz::limits.max_blocks);
  REQUIRE(threads.x >= 1 && threads.x <= 1024);
  REQUIRE(lds_bytes <= jrx::gpu::kMaxBlockLdsBytes);
  REQUIRE(fuzz::launches <= fuzz::kMaxLaunches);
  return ++fuzz::launches <= fuzz::kMaxLaunches ? hipSuccess : hipErrorLaunchFailure;
}

const char* hipGetErrorString(hipError_t) { return "too many launches"; }

// The rest is linked, but never run.
dim3 threadIdx, blockIdx, blockDim, gridDim;
int warpSize;
void executor::barrier() { std::abort(); }
uint64_t executor::read_lane(uint64_t, int, int) { std::abort(); }
int executor::move_by_dpp(int, int) { std::abort(); }
int executor::broadcast(int, int) { std::abort(); }
bool executor::vote(bool) { std::abort(); }
jrx::gpu::CoreFamily executor::core_family() { std::abort(); }
void executor::multiply_matrices(jrx::gpu::CoreFamily, jrx::Dtype, const void*, const void*,
                                 void*) {
  std::abort();
}
namespace jrx::cpu::JRX_ISA {
void run(const DetProblem&, const Pool&) { std::abort(); }
void run(const PfaffianProblem&, const Pool&) { std::abort(); }
void run(const SolveProblem&, const Pool&) { std::abort(); }
}  // namespace jrx::cpu::JRX_ISA
