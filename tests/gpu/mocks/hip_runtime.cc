// A libamdhip64 that runs nothing and prints each launch. The real headers decide its ABI.
//
// MOCK_GPUS lists its devices as "gfx942=65536 gfx950=163840": a target and the LDS of a block.
// MOCK_CURRENT_GPU is the one in use. With MOCK_REFUSE set, every launch fails.

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

struct Gpu {
  std::string target;
  int lds_bytes;
};

std::vector<Gpu> gpus() {
  std::vector<Gpu> list;
  std::istringstream words(std::getenv("MOCK_GPUS"));
  for (Gpu gpu; std::getline(words >> std::ws, gpu.target, '=') >> gpu.lds_bytes;) {
    list.push_back(gpu);
  }
  return list;
}

std::map<const void*, const char*> kernel_names;

// As in HIP 7, a later call that succeeds does not clear it. All threads share this one.
hipError_t last_error = hipSuccess;

}  // namespace

extern "C" {

void** __hipRegisterFatBinary(void** wrapper) {
  const char magic[] = "__CLANG_OFFLOAD_BUNDLE__";
  std::puts("registered a binary");
  return std::memcmp(wrapper[1], magic, std::strlen(magic)) == 0 ? wrapper : nullptr;
}

void __hipRegisterFunction(void**, const void* handle, char*, const char* name) {
  kernel_names[handle] = name;
}

hipError_t hipGetDeviceCount(int* count) {
  *count = static_cast<int>(gpus().size());
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = std::atoi(std::getenv("MOCK_CURRENT_GPU"));
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  std::memset(properties, 'x', sizeof *properties);
  std::strcpy(properties->gcnArchName, gpus().at(device).target.c_str());
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  if (attribute == hipDeviceAttributeMaxGridDimX) {
    *value = INT32_MAX;
  } else if (attribute == hipDeviceAttributeMaxSharedMemoryPerBlock) {
    *value = gpus().at(device).lds_bytes;
  } else if (attribute == hipDeviceAttributeMultiprocessorCount) {
    *value = 64;
  } else {
    return hipErrorInvalidValue;
  }
  return hipSuccess;
}

hipError_t hipLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void**, size_t lds_bytes,
                           hipStream_t stream) {
  if (last_error != hipSuccess) std::puts("met an earlier error");
  if (kernel_names.count(kernel) == 0 || std::getenv("MOCK_REFUSE")) {
    return last_error = hipErrorInvalidDeviceFunction;
  }
  std::printf("launch kernel=%s blocks=%u threads=%u lds_bytes=%zu stream=%p\n",
              kernel_names[kernel], blocks.x, threads.x, lds_bytes, static_cast<void*>(stream));
  return hipSuccess;
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char* hipGetErrorString(hipError_t) { return "refused by the mock"; }

}  // extern "C"
