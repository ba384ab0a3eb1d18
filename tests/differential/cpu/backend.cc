// The CPU kernels. Each call is repeated with other numbers of threads and another floating-point
// mode, and must give the same bits.
#include "../backend.h"

#include <malloc.h>

#include <algorithm>
#include <deque>

#include "../failure.h"
#include "cpu/conv/run.h"
#include "cpu/det/cofactors.h"
#include "cpu/dispatch.h"
#include "guarded_buffer.h"
#include "thread_pool.h"

namespace jrx::differential {
namespace {

constexpr int kMostThreads = 16;

ThreadPool& shared_threads() {
  static ThreadPool threads(kMostThreads);
  return threads;
}

class CpuDevice : public Device {
 public:
  explicit CpuDevice(Random& random) : random_(random.bits(), 0), flush_(random.one_in(2)) {}

  std::string settings() const override { return flush_ ? "flushing" : "not flushing"; }

  const void* operand(const Array& array) override {
    unsigned char* const data = operands_.emplace_back(array, random_).buffer.data();
    std::copy(array.bytes.begin(), array.bytes.end(), data);
    return data;
  }

  void* result(Array& array) override {
    return results_.emplace_back(array, random_).buffer.data();
  }

  void run(DetProblem problem) override { repeat(cpu::run, problem); }
  void run(PfaffianProblem problem) override { repeat(cpu::run, problem); }
  void run(SolveProblem problem) override { repeat(cpu::run, problem); }
  void run(SumProblem problem) override { repeat(cpu::run, problem); }
  void run(ConvProblem problem) override { repeat(cpu::run, problem); }

 private:
  template <class HostArray>
  struct Copy {
    Copy(HostArray& host, Random& random)
        : array(host), buffer(host.bytes.size(), host.alignment, random) {}

    bool matches() const {
      return std::equal(array.bytes.begin(), array.bytes.end(), buffer.data());
    }

    HostArray& array;
    GuardedBuffer buffer;
  };

  using Kernel = std::function<void(const cpu::Pool&)>;

  template <class Problem>
  void repeat(void (*kernel)(const Problem&, const cpu::Pool&), const Problem& problem) {
    repeat([&](const cpu::Pool& pool) { kernel(problem, pool); });
  }

  void repeat(const Kernel& kernel) {
    // Results start as NaN, and later as zeros, so that one left unwritten shows in any type.
    const bool is_parallel = call(kernel, kMostThreads, flush_, 0xff);
    for (auto& [array, buffer] : results_) {
      std::copy_n(buffer.data(), buffer.size(), array.bytes.begin());
    }
    for (const int threads : {1, 2, 3}) {
      call(kernel, threads, flush_ == (threads == 2), 0);
      for (const auto& copy : results_) {
        if (!copy.matches()) throw Failure{text("a call with %d threads gave other bits", threads)};
      }
      if (!is_parallel) break;
    }
    check_memory();
  }

  // Returns whether the kernel asked for help.
  bool call(const Kernel& kernel, int threads, bool flush, unsigned char filling) {
    for (auto& copy : results_) std::fill_n(copy.buffer.data(), copy.buffer.size(), filling);
    std::atomic<bool> asked{false};
    const cpu::Pool pool{threads, [&asked](std::function<void()> task) {
                           asked.store(true, std::memory_order_relaxed);
                           shared_threads().schedule(std::move(task));
                         }};
    if (!keeps_float_control(flush, [&] { kernel(pool); })) {
      throw Failure{"the caller's floating-point mode has changed"};
    }
    if (shared_threads().take_changed_mode()) {
      throw Failure{"this call or a recent one has changed a helper's floating-point mode"};
    }
    return asked;
  }

  void check_memory() const {
    for (const auto& copy : operands_) {
      if (!copy.matches()) throw Failure{"an operand has changed"};
      if (!copy.buffer.margins_are_intact()) throw Failure{"a write next to an operand"};
    }
    for (const auto& copy : results_) {
      if (!copy.buffer.margins_are_intact()) throw Failure{"a write next to a result"};
    }
  }

  Random random_;
  const bool flush_;
  std::deque<Copy<const Array>> operands_;
  std::deque<Copy<Array>> results_;
};

// Makes scratch memory start as NaN, which shows even when it is multiplied by zero.
void poison_allocations() {
#ifdef M_PERTURB
  mallopt(M_PERTURB, 0x100);  // glibc fills them with the complement of the low byte
#endif
}

void select(const std::string& target) {
  poison_allocations();
  static_cast<void>(cpu::use_instruction_set(target));
}

std::unique_ptr<Device> draw_device(Random& random) { return std::make_unique<CpuDevice>(random); }

}  // namespace

const Backend& backend() {
  static const Backend cpu{cpu::usable_instruction_sets(),
                           kCpu,
                           /*flushes_subnormals=*/true,
                           /*large_share=*/1,
                           select,
                           draw_device};
  return cpu;
}

}  // namespace jrx::differential
