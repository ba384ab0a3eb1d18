// Lasting threads that all callers share, as XLA's are. A task may start long after its call ends.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "float_control.h"

namespace jrx::differential {

class ThreadPool {
 public:
  explicit ThreadPool(int threads) {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this, i] { serve(i % 2 == 0); });
  }

  ~ThreadPool() {
    for (size_t i = 0; i < threads_.size(); ++i) schedule(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  // An empty task ends the thread that takes it.
  void schedule(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    lock.unlock();
    has_tasks_.notify_one();
  }

  // Whether a task has changed its thread's floating-point mode since this was last asked.
  bool take_changed_mode() { return changed_mode_.exchange(false, std::memory_order_relaxed); }

 private:
  void serve(bool flush) {
    while (const std::function<void()> task = next_task()) {
      if (!keeps_float_control(flush, task)) changed_mode_ = true;
    }
  }

  std::function<void()> next_task() {
    std::unique_lock lock(mutex_);
    has_tasks_.wait(lock, [this] { return !tasks_.empty(); });
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::condition_variable has_tasks_;
  std::deque<std::function<void()>> tasks_;
  std::atomic<bool> changed_mode_{false};
  std::vector<std::thread> threads_;
};

}  // namespace jrx::differential
