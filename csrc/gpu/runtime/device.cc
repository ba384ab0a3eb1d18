#include "gpu/runtime/device.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

#include "gpu/runtime/api.h"

namespace jrx::gpu {
namespace {

constexpr int kMaxBlockThreads = 1024;

// RDNA, whose waves have 32 lanes, pairs its compute units into work-group processors. HIP counts
// those, unless the user has switched that mode off.
Status count_compute_units(int device, int& count) {
  Status status = runtime::check(runtime::get_attribute(&count, runtime::kComputeUnits, device),
                                 "counting compute units");
#ifdef __HIP_PLATFORM_AMD__
  if (!status.ok()) return status;
  int lanes = 0;
  status = runtime::check(runtime::get_attribute(&lanes, hipDeviceAttributeWarpSize, device),
                          "reading the size of a wave");
  const char* const mode = std::getenv("GPU_ENABLE_WGP_MODE");
  const bool is_paired = !mode || std::string_view(mode) == "true" || std::atoi(mode) != 0;
  if (lanes == 32 && is_paired) count *= 2;
#endif
  return status;
}

Status query_limits(int device, Limits& limits) {
  limits = initial_limits;
  int blocks = 0;
  Status status = runtime::check(runtime::get_attribute(&blocks, runtime::kMaxBlocks, device),
                                 "reading the grid limit");
  if (!status.ok()) return status;
  limits.max_blocks = std::min<int64_t>(blocks, runtime::kMaxGridThreads / kMaxBlockThreads);
  return count_compute_units(device, limits.compute_units);
}

Status limits_of(int device, Limits& limits) {
  static std::mutex mutex;
  static std::map<int, Limits> known;

  const std::lock_guard lock(mutex);
  if (const auto found = known.find(device); found != known.end()) {
    limits = found->second;
    return {};
  }
  Status status = query_limits(device, limits);
  if (status.ok()) known[device] = limits;
  return status;
}

}  // namespace

Status current_limits(Limits& limits) {
  int device = 0;
  Status status = runtime::check(runtime::get_device(&device), "finding the current GPU");
  return status.ok() ? limits_of(device, limits) : status;
}

}  // namespace jrx::gpu
