// Stands between XLA and a CPU handler, to make its allocations fail and to watch the
// floating-point mode of each thread that it uses. It replaces `operator new`, so it is preloaded.
#include <xmmintrin.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

#include "xla/ffi/api/c_api.h"

// Python reads and writes these as 64-bit integers.
extern "C" {
std::atomic<int64_t> allocations, first_failure, failures;  // so many fail, from that one on
std::atomic<int64_t> flush_bits;                            // of MXCSR, as a handler finds them
std::atomic<int64_t> tasks, changed_modes;
}

namespace {

constexpr unsigned kFlushBits = 0x8040, kExceptionFlags = 0x3f;
constexpr int kThreads = 4;
constexpr int kSlots = 32;  // one for each target

XLA_FFI_Handler* handlers[kSlots];
std::atomic<const XLA_FFI_Api*> xla;
thread_local bool is_in_handler = false;

// Says for one scope whose code this thread runs. XLA's own allocations never fail.
class Running {
 public:
  explicit Running(bool handler) : before_(std::exchange(is_in_handler, handler)) {}
  ~Running() { is_in_handler = before_; }

 private:
  bool before_;
};

template <class Body>
void watch(const Body& body) {
  const unsigned found = _mm_getcsr(), given = (found & ~kFlushBits) | flush_bits;
  const Running handler(true);
  _mm_setcsr(given);
  body();
  changed_modes += ((_mm_getcsr() ^ given) & ~kExceptionFlags) != 0;
  _mm_setcsr(found);
}

XLA_FFI_Error* schedule(XLA_FFI_ThreadPool_Schedule_Args* given) {
  using Arguments = XLA_FFI_ThreadPool_Schedule_Args;
  const Running handler(false);
  Arguments watched = *given;
  watched.data = new Arguments(*given);
  watched.task = [](void* data) {
    const Arguments* const original = static_cast<Arguments*>(data);
    watch([&] { original->task(original->data); });
    delete original;
  };
  ++tasks;
  return xla.load()->XLA_FFI_ThreadPool_Schedule(&watched);
}

XLA_FFI_Error* count_threads(XLA_FFI_ThreadPool_NumThreads_Args* arguments) {
  *arguments->num_threads = kThreads;
  return nullptr;
}

XLA_FFI_Error* create_error(XLA_FFI_Error_Create_Args* arguments) {
  const Running handler(false);
  return xla.load()->XLA_FFI_Error_Create(arguments);
}

template <int kSlot>
XLA_FFI_Error* call(XLA_FFI_CallFrame* original) {
  xla = original->api;
  XLA_FFI_Api api = *original->api;
  api.XLA_FFI_ThreadPool_Schedule = schedule;
  api.XLA_FFI_ThreadPool_NumThreads = count_threads;
  api.XLA_FFI_Error_Create = create_error;
  XLA_FFI_CallFrame frame = *original;
  frame.api = &api;
  XLA_FFI_Error* error = nullptr;
  watch([&] { error = handlers[kSlot](&frame); });
  return error;
}

template <int... kSlot>
XLA_FFI_Handler* wrapper_of(int slot, std::integer_sequence<int, kSlot...>) {
  XLA_FFI_Handler* const wrappers[] = {call<kSlot>...};
  return wrappers[slot];
}

void* allocate(size_t bytes, size_t alignment) {
  if (is_in_handler) {
    const int64_t past_first = allocations++ - first_failure;
    if (past_first >= 0 && past_first < failures) throw std::bad_alloc();
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment < 16 ? 16 : alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

extern "C" XLA_FFI_Handler* probed(XLA_FFI_Handler* handler, int slot) {
  if (slot >= kSlots) return nullptr;
  handlers[slot] = handler;
  return wrapper_of(slot, std::make_integer_sequence<int, kSlots>{});
}

void* operator new(size_t bytes) { return allocate(bytes, 1); }

void* operator new(size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<size_t>(alignment));
}
