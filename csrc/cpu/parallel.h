// Fork and join on a borrowed thread pool.
//
// The calling thread works too, and waits only for items that another thread has already begun.
// So a busy pool, or a call from one of the pool's own threads, cannot make it hang.
#pragma once

#include <cstdint>
#include <functional>

namespace jrx::cpu {

struct Pool {
  int threads = 1;
  std::function<void(std::function<void()>)> schedule;
};

// For work within a worker.
extern const Pool kThisThread;

// How many threads this much work repays, when it comes in so many pieces.
int workers_for(int64_t cycles, int64_t items, const Pool& pool);

void run_in_parallel(const Pool& pool, int workers, int64_t items,
                     void (*call)(const void* body, int worker, int64_t item), const void* body);

// Calls body(worker, item) once for each item. Calls that overlap in time have different values of
// `worker`, all below `workers`. The body must not throw.
template <class Body>
void parallel_for(const Pool& pool, int workers, int64_t items, const Body& body) {
  const auto call = [](const void* erased, int worker, int64_t item) {
    (*static_cast<const Body*>(erased))(worker, item);
  };
  run_in_parallel(pool, workers, items, call, &body);
}

}  // namespace jrx::cpu
