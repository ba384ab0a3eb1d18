// The HIP entry points that the module uses, defined here so that it links no libamdhip64.
//
// The compiler's constructors register the kernels as the module loads, which may be on a machine
// with no runtime. So registrations are written down, and replayed when a runtime is bound. Until
// then there is no device. The linker keeps all of these symbols private to the module.

#include "gpu/runtime/hip_binding.h"

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <atomic>
#include <list>
#include <mutex>
#include <vector>

// The compiler's side of the runtime, which no header declares for host code.
extern "C" {
void** __hipRegisterFatBinary(const void* image);
void __hipRegisterFunction(void** binary, const void* handle, char* device_function,
                           const char* name, unsigned thread_limit, void*, void*, void*, void*,
                           void*);
}

namespace {

struct Runtime {
  void* library = nullptr;
  decltype(&__hipRegisterFatBinary) register_binary = nullptr;
  decltype(&__hipRegisterFunction) register_function = nullptr;
  decltype(&hipGetDevice) get_device = nullptr;
  decltype(&hipGetDeviceCount) get_device_count = nullptr;
  decltype(&hipDeviceGetAttribute) get_attribute = nullptr;
  decltype(&hipGetErrorString) get_error_string = nullptr;
  decltype(&hipGetLastError) get_last_error = nullptr;
  decltype(&hipLaunchKernel) launch_kernel = nullptr;
};

struct Kernel {
  const void* handle;
  char* device_function;
  const char* name;
  unsigned thread_limit;
};

// The device code of one source file.
struct Binary {
  const void* image;
  std::vector<Kernel> kernels;
};

// Filled by other files' constructors, so it cannot be a plain global.
std::list<Binary>& binaries() {
  static std::list<Binary> list;
  return list;
}

std::atomic<const Runtime*> bound = nullptr;

// Returns the name of an entry point that the library lacks, or null.
const char* find_entry_points(Runtime& runtime) {
  const char* missing = nullptr;
  const auto find = [&](auto& function, const char* name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(runtime.library, name));
    if (function == nullptr) missing = name;
  };
  find(runtime.register_binary, "__hipRegisterFatBinary");
  find(runtime.register_function, "__hipRegisterFunction");
  find(runtime.get_device, "hipGetDevice");
  find(runtime.get_device_count, "hipGetDeviceCount");
  find(runtime.get_attribute, "hipDeviceGetAttribute");
  find(runtime.get_error_string, "hipGetErrorString");
  find(runtime.get_last_error, "hipGetLastError");
  find(runtime.launch_kernel, "hipLaunchKernel");
  return missing;
}

bool register_kernels(const Runtime& runtime) {
  for (const Binary& binary : binaries()) {
    void** registered = runtime.register_binary(binary.image);
    if (registered == nullptr) return false;
    for (const Kernel& kernel : binary.kernels) {
      runtime.register_function(registered, kernel.handle, kernel.device_function, kernel.name,
                                kernel.thread_limit, nullptr, nullptr, nullptr, nullptr, nullptr);
    }
  }
  return true;
}

template <class Function, class... Arguments>
hipError_t forward(Function Runtime::* function, Arguments... arguments) {
  const Runtime* runtime = bound;
  return runtime ? (runtime->*function)(arguments...) : hipErrorNoDevice;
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
  if (!register_kernels(runtime)) return path + " refused the kernels";
  bound = &runtime;
  return {};
}

extern "C" {

void** __hipRegisterFatBinary(const void* image) {
  return reinterpret_cast<void**>(&binaries().emplace_back(Binary{image, {}}));
}

void __hipRegisterFunction(void** binary, const void* handle, char* device_function,
                           const char* name, unsigned thread_limit, void*, void*, void*, void*,
                           void*) {
  reinterpret_cast<Binary*>(binary)->kernels.push_back(
      {handle, device_function, name, thread_limit});
}

// Python never unloads a module, and at exit the runtime may be gone before this is called.
void __hipUnregisterFatBinary(void**) {}

// Only `kernel<<<...>>>` gets here. The launchers call hipLaunchKernel.
hipError_t __hipPopCallConfiguration(dim3*, dim3*, size_t*, hipStream_t*) {
  return hipErrorMissingConfiguration;
}

hipError_t hipGetDevice(int* device) { return forward(&Runtime::get_device, device); }

hipError_t hipGetDeviceCount(int* count) { return forward(&Runtime::get_device_count, count); }

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return forward(&Runtime::get_attribute, value, attribute, device);
}

hipError_t hipLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                           size_t lds_bytes, hipStream_t stream) {
  return forward(&Runtime::launch_kernel, kernel, blocks, threads, arguments, lds_bytes, stream);
}

hipError_t hipGetLastError() { return forward(&Runtime::get_last_error); }

const char* hipGetErrorString(hipError_t error) {
  const Runtime* runtime = bound;
  return runtime ? runtime->get_error_string(error)
                 : "no HIP runtime was loaded when jax_rocm_ext first looked; start JAX's ROCm "
                   "back end before using jax_rocm_ext";
}

}  // extern "C"
