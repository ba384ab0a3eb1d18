#include "gpu/runtime/device.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "gpu/runtime/api.h"

namespace jrx::gpu {
namespace {

constexpr int kMaxBlockThreads = 1024;

Status query_limits(int device, Limits& limits) {
  limits = initial_limits;
  int blocks = 0;
  Status status = runtime::check(runtime::get_attribute(&blocks, runtime::kMaxBlocks, device),
                                 "reading the grid limit");
  if (!status.ok()) return status;
  limits.max_blocks = std::min<int64_t>(blocks, runtime::kMaxGridThreads / kMaxBlockThreads);
  return runtime::check(
      runtime::get_attribute(&limits.compute_units, runtime::kComputeUnits, device),
      "counting compute units");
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
