#include "cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <thread>

namespace jrx::cpu {
namespace {

// Waking a thread takes about as long as this much work.
constexpr int64_t kCyclesPerWorker = 60'000;

// Outlives the call: a helper may start after the last item is done, and then touches only this.
struct Progress {
  std::atomic<int64_t> begun{0};
  std::atomic<int64_t> done{0};
};

}  // namespace

const Pool kThisThread;

int workers_for(int64_t cycles, int64_t items, const Pool& pool) {
  const int64_t useful = std::min({cycles / kCyclesPerWorker, items, int64_t{pool.threads}});
  return std::max(static_cast<int>(useful), 1);
}

void run_in_parallel(const Pool& pool, int workers, int64_t items,
                     void (*call)(const void*, int, int64_t), const void* body) {
  if (workers <= 1 || items <= 1) {
    for (int64_t item = 0; item < items; ++item) call(body, 0, item);
    return;
  }
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, items, call, body](int worker) {
    for (int64_t item; (item = progress->begun.fetch_add(1, std::memory_order_relaxed)) < items;) {
      call(body, worker, item);
      progress->done.fetch_add(1, std::memory_order_release);
    }
  };
  try {
    for (int worker = 1; worker < std::min<int64_t>(workers, items); ++worker) {
      pool.schedule([work, worker] { work(worker); });
    }
  } catch (const std::bad_alloc&) {
    // Helpers that did start still use `body`, so carry on with fewer.
  }
  work(0);
  while (progress->done.load(std::memory_order_acquire) < items) std::this_thread::yield();
}

}  // namespace jrx::cpu
