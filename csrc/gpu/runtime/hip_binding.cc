// The HIP entry points that the module uses, defined here so that it links no libamdhip64.
//
// The compiler's constructors register the kernels as the module loads, which may be on a machine
// with no runtime. So registrations are only written down, and until a runtime is bound there is no
// device. The linker keeps all of these symbols private to the module.
//
// A device loads a file's code when it first launches one of its kernels. Registering that code
// with the runtime would offer it to every device in turn. That stops at the first one that has no
// code, often an integrated GPU, and a launch on any later one then crashes.

#include "gpu/runtime/hip_binding.h"

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

namespace {

struct Runtime {
  void* library = nullptr;
  decltype(&hipGetDevice) get_device = nullptr;
  decltype(&hipDeviceGetAttribute) get_attribute = nullptr;
  decltype(&hipGetErrorString) get_error_string = nullptr;
  decltype(&hipGetLastError) get_last_error = nullptr;
  decltype(&hipModuleLoadData) load_module = nullptr;
  decltype(&hipModuleGetFunction) get_function = nullptr;
  decltype(&hipModuleLaunchKernel) launch_kernel = nullptr;
};

// What the compiler emits for each source file.
struct FatBinary {
  unsigned magic, version;
  const void* bundle;  // a code object for each target
};

struct Kernel {
  const void* bundle;
  const char* name;
};

// By the address of the host's stub. Filled by other files' constructors, so no plain global.
std::map<const void*, Kernel>& kernels() {
  static std::map<const void*, Kernel> all;
  return all;
}

std::atomic<const Runtime*> bound = nullptr;

// Returns the name of an entry point that the library lacks, or null.
const char* find_entry_points(Runtime& runtime) {
  const char* missing = nullptr;
  const auto find = [&](auto& function, const char* name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(runtime.library, name));
    if (function == nullptr) missing = name;
  };
  find(runtime.get_device, "hipGetDevice");
  find(runtime.get_attribute, "hipDeviceGetAttribute");
  find(runtime.get_error_string, "hipGetErrorString");
  find(runtime.get_last_error, "hipGetLastError");
  find(runtime.load_module, "hipModuleLoadData");
  find(runtime.get_function, "hipModuleGetFunction");
  find(runtime.launch_kernel, "hipModuleLaunchKernel");
  return missing;
}

template <class Function, class... Arguments>
hipError_t forward(Function Runtime::* function, Arguments... arguments) {
  const Runtime* runtime = bound;
  return runtime ? (runtime->*function)(arguments...) : hipErrorNoDevice;
}

// The kernel as the current device has loaded it.
hipError_t find_function(const void* stub, hipFunction_t& function) {
  static std::mutex mutex;
  static std::map<std::pair<int, const void*>, hipModule_t> modules;
  static std::map<std::pair<int, const void*>, hipFunction_t> functions;

  int device = 0;
  if (const hipError_t error = hipGetDevice(&device)) return error;
  const std::lock_guard lock(mutex);
  if ((function = functions[{device, stub}])) return hipSuccess;

  const Kernel& kernel = kernels().at(stub);
  hipModule_t module = modules[{device, kernel.bundle}];
  if (module == nullptr) {
    if (const hipError_t error = forward(&Runtime::load_module, &module, kernel.bundle))
      return error;
    modules[{device, kernel.bundle}] = module;
  }
  const hipError_t error = forward(&Runtime::get_function, &function, module, kernel.name);
  if (error == hipSuccess) functions[{device, stub}] = function;
  return error;
}

}  // namespace

std::string jrx::gpu::bind_hip_runtime(const std::string& path) {
  static std::mutex mutex;
  static Runtime runtime;
  const std::lock_guard lock(mutex);

  // The handle is never closed: the runtime must outlive the kernels.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return path + " is not loaded";
  if (bound) return library == runtime.library ? "" : "another HIP runtime is bound already";

  runtime.library = library;
  if (const char* missing = find_entry_points(runtime)) return path + " has no " + missing;
  bound = &runtime;
  return {};
}

extern "C" {

void** __hipRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }

void __hipRegisterFunction(void** binary, const void* stub, char*, const char* name, unsigned,
                           void*, void*, void*, void*, void*) {
  kernels()[stub] = {reinterpret_cast<const FatBinary*>(binary)->bundle, name};
}

// Python never unloads a module, and at exit the runtime may be gone before this is called.
void __hipUnregisterFatBinary(void**) {}

// Only `kernel<<<...>>>` gets here. The launchers call hipLaunchKernel.
hipError_t __hipPopCallConfiguration(dim3*, dim3*, size_t*, hipStream_t*) {
  return hipErrorMissingConfiguration;
}

hipError_t hipGetDevice(int* device) { return forward(&Runtime::get_device, device); }

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return forward(&Runtime::get_attribute, value, attribute, device);
}

hipError_t hipLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                           size_t lds_bytes, hipStream_t stream) {
  hipFunction_t function = nullptr;
  if (const hipError_t error = find_function(kernel, function)) return error;
  return forward(&Runtime::launch_kernel, function, blocks.x, blocks.y, blocks.z, threads.x,
                 threads.y, threads.z, static_cast<unsigned>(lds_bytes), stream, arguments,
                 nullptr);
}

hipError_t hipGetLastError() { return forward(&Runtime::get_last_error); }

const char* hipGetErrorString(hipError_t error) {
  const Runtime* runtime = bound;
  return runtime ? runtime->get_error_string(error)
                 : "no HIP runtime was loaded when jax_rocm_ext first looked; start JAX's ROCm "
                   "back end before using jax_rocm_ext";
}

}  // extern "C"
