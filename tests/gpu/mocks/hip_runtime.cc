// A libamdhip64 that runs nothing and prints each launch. The real headers decide its ABI.
//
// MOCK_GPUS lists its devices as "gfx942 gfx950=100": a target, and a grid's most blocks if few.
// MOCK_CURRENT_GPU is the one in use, and MOCK_INTEGRATED_GPU the one that is integrated, if any.
// With MOCK_REFUSE set, every launch fails.

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

struct Gpu {
  std::string target;
  int max_blocks;
};

std::vector<Gpu> gpus() {
  std::vector<Gpu> list;
  std::istringstream words(std::getenv("MOCK_GPUS"));
  for (std::string word; words >> word;) {
    const size_t end = word.find('=');
    list.push_back({word.substr(0, end), end == word.npos ? INT32_MAX : std::stoi(&word[end + 1])});
  }
  return list;
}

int current_gpu() { return std::atoi(std::getenv("MOCK_CURRENT_GPU")); }

// The entry of an offload bundle for one target, or nothing.
std::string_view code_object(const char* bundle, const std::string& target) {
  const std::string_view magic = "__CLANG_OFFLOAD_BUNDLE__";
  if (std::string_view(bundle, magic.size()) != magic) return {};
  const char* cursor = bundle + magic.size();
  const auto number = [&] {
    uint64_t value;
    std::memcpy(&value, std::exchange(cursor, cursor + sizeof value), sizeof value);
    return value;
  };
  for (uint64_t entries = number(); entries > 0; --entries) {
    const uint64_t offset = number(), size = number(), length = number();
    const std::string_view name(std::exchange(cursor, cursor + length), length);
    if (name.substr(name.rfind("--") + 2) == target.substr(0, target.find(':'))) {
      return {bundle + offset, size};
    }
  }
  return {};
}

// As in HIP 7, a later call that succeeds does not clear it. All threads share this one.
hipError_t last_error = hipSuccess;

}  // namespace

struct ihipModule_t {
  int gpu;
  std::string_view code;
};

struct ihipModuleSymbol_t {
  int gpu;
  const char* name;
};

extern "C" {

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  static std::list<ihipModule_t> modules;
  const auto code = code_object(static_cast<const char*>(image), gpus().at(current_gpu()).target);
  if (code.empty()) return last_error = hipErrorInvalidImage;
  std::printf("loaded a module on GPU %d\n", current_gpu());
  *module = &modules.emplace_back(ihipModule_t{current_gpu(), code});
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  static std::list<ihipModuleSymbol_t> functions;
  if (module->code.find(name + std::string(".kd")) == std::string_view::npos) {
    return last_error = hipErrorNotFound;
  }
  *function = &functions.emplace_back(ihipModuleSymbol_t{module->gpu, name});
  return hipSuccess;
}

hipError_t hipGetDeviceCount(int* count) {
  *count = static_cast<int>(gpus().size());
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = current_gpu();
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  std::memset(properties, 'x', sizeof *properties);
  std::strcpy(properties->gcnArchName, gpus().at(device).target.c_str());
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  if (attribute == hipDeviceAttributeMaxGridDimX) {
    *value = gpus().at(device).max_blocks;
  } else if (attribute == hipDeviceAttributeMultiprocessorCount) {
    *value = 64;
  } else if (attribute == hipDeviceAttributeWarpSize) {
    *value = gpus().at(device).target.rfind("gfx9", 0) == 0 ? 64 : 32;
  } else if (attribute == hipDeviceAttributeIntegrated) {
    const char* integrated = std::getenv("MOCK_INTEGRATED_GPU");
    *value = integrated != nullptr && std::atoi(integrated) == device;
  } else {
    return hipErrorInvalidValue;
  }
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned blocks, unsigned, unsigned,
                                 unsigned threads, unsigned, unsigned, unsigned lds_bytes,
                                 hipStream_t stream, void** arguments, void** extra) {
  if (last_error != hipSuccess) std::puts("met an earlier error");
  if (function->gpu != current_gpu() || !arguments || extra || std::getenv("MOCK_REFUSE")) {
    return last_error = hipErrorInvalidDeviceFunction;
  }
  std::printf("launch kernel=%s blocks=%u threads=%u lds_bytes=%u stream=%p\n", function->name,
              blocks, threads, lds_bytes, static_cast<void*>(stream));
  return hipSuccess;
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char* hipGetErrorString(hipError_t) { return "refused by the mock"; }

}  // extern "C"
