#include "runtime/scheduler.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "runtime/device.h"
#include "runtime/fault.h"
#include "runtime/fiber.h"
#include "runtime/lds.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;
int warpSize = 64;

namespace executor {
namespace {

enum class Stop { kExit, kBarrier, kShuffle, kBroadcast, kVote, kProduct, kFault };

struct Thread {
  Fiber fiber;
  unsigned index = 0;
  Thread* next = nullptr;  // the lane that runs after this one

  // Why and where the thread last stopped.
  Stop stop = Stop::kExit;
  const void* site = nullptr;
  bool ready = false;  // to go on from there

  // Its part in an exchange.
  unsigned width = 0;  // the aligned lanes that must meet
  uint64_t offered = 0;
  uint64_t received = 0;
  unsigned source = 0;  // counted from the first of those lanes
  Product* product = nullptr;
};

Thread threads[kMaxThreads];
Thread* running;
Fiber host;
const Kernel* running_kernel;
std::string fault_text;
std::minstd_rand generator;

void hand_over(Fiber& from, Thread& to) {
  running = &to;
  threadIdx.x = to.index;
  from.switch_to(to.fiber);
}

// Lets the rest of the wave catch up. Returns what the running thread receives from it.
uint64_t stop_at(Stop stop, const void* site) {
  Thread& self = *running;
  self.stop = stop;
  self.site = site;
  if (self.next != nullptr) {
    hand_over(self.fiber, *self.next);
  } else {
    self.fiber.switch_to(host);
  }
  return self.received;
}

uint64_t exchange(Stop stop, const void* site, unsigned width, uint64_t offered,
                  unsigned source = 0) {
  running->width = width;
  running->offered = offered;
  running->source = source;
  return stop_at(stop, site);
}

bool is_in_exchange(const Thread& thread) { return thread.stop > Stop::kBarrier; }

void thread_body() {
  running_kernel->call();
  stop_at(Stop::kExit, nullptr);
}

const char* name_of(Stop stop) {
  constexpr const char* kNames[] = {"exit", "barrier", "shuffle", "broadcast", "vote", "product"};
  return kNames[static_cast<int>(stop)];
}

std::string describe(const Thread& thread) {
  if (thread.stop == Stop::kExit) return text("thread ", thread.index, " has exited");
  return text("thread ", thread.index, " is in the ", name_of(thread.stop), " at ",
              source_lines(thread.site));
}

void require_together(const Thread& first, const Thread& second) {
  if (first.site == second.site) return;
  throw Fault(text("divergent ", name_of(std::max(first.stop, second.stop)), " in block ",
                   blockIdx.x, ": ", describe(first), ", but ", describe(second)));
}

template <class T>
void randomise(std::vector<T>& order, size_t count) {
  order.resize(count);
  std::iota(order.begin(), order.end(), T{0});
  std::ranges::shuffle(order, generator);
}

// Links the lanes that are ready, and returns the first, if there is one.
Thread* chain(std::span<Thread> wave, std::span<const int> order) {
  Thread* first = nullptr;
  for (int lane : order) {
    if (std::exchange(wave[lane].ready, false)) wave[lane].next = std::exchange(first, &wave[lane]);
  }
  return first;
}

void exchange_values(std::span<Thread> group) {
  for (Thread& lane : group) {
    lane.received = lane.source < group.size() ? group[lane.source].offered : ~uint64_t{0};
  }
}

void require_one_source(std::span<Thread> wave) {
  for (const Thread& lane : wave) {
    if (lane.source == wave.front().source) continue;
    throw Fault(text("broadcast from both lane ", wave.front().source, " and lane ", lane.source,
                     " in block ", blockIdx.x, " at ", source_lines(lane.site)));
  }
}

void count_votes(std::span<Thread> wave) {
  const bool any = std::ranges::any_of(wave, [](const Thread& lane) { return lane.offered != 0; });
  for (Thread& lane : wave) lane.received = any;
}

void form_product(std::span<Thread> group) {
  void* operands[64];
  std::ranges::transform(group, operands,
                         [](const Thread& lane) { return reinterpret_cast<void*>(lane.offered); });
  group.front().product(std::span(operands, group.size()));
}

// The lanes that one in an exchange waits for. A block's last wave may lack some.
std::span<Thread> group_of(std::span<Thread> wave, size_t lane) {
  const size_t width = wave[lane].width, first = lane & -width;
  return wave.subspan(first, std::min(width, wave.size() - first));
}

// Carries out each exchange whose lanes have all arrived.
void complete_exchanges(std::span<Thread> wave) {
  for (size_t lane = 0; lane < wave.size(); ++lane) {
    const Thread& first = wave[lane];
    if (!is_in_exchange(first) || (lane & (first.width - 1)) != 0) continue;
    const std::span group = group_of(wave, lane);
    const auto has_arrived = [&](const Thread& other) { return other.site == first.site; };
    if (!std::ranges::all_of(group, has_arrived)) continue;
    if (first.stop == Stop::kBroadcast) require_one_source(group);
    if (first.stop == Stop::kVote) {
      count_votes(group);
    } else if (first.stop == Stop::kProduct) {
      form_product(group);
    } else {
      exchange_values(group);
    }
    for (Thread& member : group) member.ready = true;
    lane += group.size() - 1;
  }
}

// Runs a wave until it reaches a barrier or exits.
void run_wave(std::span<Thread> wave) {
  static std::vector<int> order;
  randomise(order, wave.size());
  for (Thread& lane : wave) lane.ready = true;
  while (Thread* first = chain(wave, order)) {
    in_kernel = true;
    hand_over(host, *first);
    in_kernel = false;
    if (running->stop == Stop::kFault) {
      throw Fault(text(fault_text, ", by thread ", running->index, " of block ", blockIdx.x, " at ",
                       source_lines(running->site)));
    }
    complete_exchanges(wave);
  }
  // No lane can go on, so one that is still in an exchange waits in vain.
  for (size_t lane = 0; lane < wave.size(); ++lane) {
    if (!is_in_exchange(wave[lane])) continue;
    for (const Thread& other : group_of(wave, lane)) require_together(wave[lane], other);
  }
  for (const Thread& lane : wave) require_together(wave.front(), lane);
}

void run_block(std::span<Thread> block) {
  static std::vector<size_t> order;
  const size_t width = warpSize;
  for (unsigned index = 0; index < block.size(); ++index) {
    block[index].index = index;
    block[index].fiber.start(index, &thread_body);
  }
  do {
    randomise(order, (block.size() + width - 1) / width);
    for (size_t wave : order) {
      run_wave(block.subspan(wave * width, std::min(width, block.size() - wave * width)));
      require_together(block[order.front() * width], block[wave * width]);
    }
    lds.pass_barrier();
  } while (block.front().stop == Stop::kBarrier);
}

}  // namespace

void run_grid(const Kernel& kernel, unsigned blocks, int block_threads, int lds_bytes) {
  running_kernel = &kernel;
  gridDim = dim3(blocks);
  blockDim = dim3(block_threads);
  blockIdx = threadIdx = dim3(0, 0, 0);
  warpSize = settings.wave;
  generator.seed(settings.seed + 1);

  const std::span block(threads, block_threads);
  std::vector<unsigned> order;
  const unsigned sampled = settings.sampled_blocks;
  const unsigned skipped = sampled != 0 && blocks / 2 > sampled ? blocks - 2 * sampled : 0;
  randomise(order, blocks - skipped);
  try {
    for (unsigned index : order) {
      blockIdx.x = index < sampled ? index : index + skipped;
      ++counters.blocks;
      lds.begin_block(lds_bytes);
      run_block(block);
    }
  } catch (const Fault&) {
    for (Thread& thread : block) thread.fiber.abandon();
    throw;
  }
}

void stop_launch(std::string what, const void* site) {
  fault_text = std::move(what);
  running->next = nullptr;
  stop_at(Stop::kFault, site);
  __builtin_unreachable();
}

void join_product(unsigned lanes, void* operands, Product* product, const void* site) {
  const unsigned present = std::min<unsigned>(warpSize, blockDim.x - (running->index & -lanes));
  if (present < lanes) [[unlikely]] {
    stop_launch(text("matrix instruction for ", lanes, " lanes in a wave of ", present), site);
  }
  running->product = product;
  exchange(Stop::kProduct, site, lanes, reinterpret_cast<uint64_t>(operands));
}

void barrier() { stop_at(Stop::kBarrier, __builtin_return_address(0)); }

uint64_t read_lane(uint64_t bits, int source, int width) {
  const void* site = __builtin_return_address(0);
  if (width < 1 || width > warpSize || (width & (width - 1)) != 0) [[unlikely]] {
    stop_launch(text("shuffle of width ", width, " in a wave of ", warpSize), site);
  }
  // CUDA wraps such a source around. HIP 5 reads from another group.
  if (source < 0 || source >= width) [[unlikely]] {
    stop_launch(text("shuffle from lane ", source, " of a group of ", width), site);
  }
  return exchange(Stop::kShuffle, site, width, bits, source);
}

// As in the table of DPP_CTRL values in AMD's ISA guides.
int move_by_dpp(int word, int control) {
  const void* site = __builtin_return_address(0);
  const unsigned lane = running->index;
  const auto read = [&](unsigned width, unsigned source) {
    return static_cast<int>(exchange(Stop::kShuffle, site, width, word, source));
  };
  if (control == 0x140) return read(16, 15 - lane % 16);  // row_mirror
  if (control == 0x141) return read(8, 7 - lane % 8);     // row_half_mirror
  if (control > 0xff) stop_launch(text("the executor has no model of DPP control ", control), site);
  // quad_perm: two bits for each lane of four name its source. If none crosses from one pair to
  // the other, a pair does not need the other to be active.
  const unsigned source = control >> 2 * (lane % 4) & 3;
  const bool within_pairs = (control & 0b10'10'10'10) == 0b10'10'00'00;
  return within_pairs ? read(2, source % 2) : read(4, source);
}

int broadcast(int word, int lane) {
  const void* site = __builtin_return_address(0);
  if (lane < 0 || lane >= 32) [[unlikely]] {
    stop_launch(text("broadcast from lane ", lane, ", which a wave of 32 lacks"), site);
  }
  return static_cast<int>(exchange(Stop::kBroadcast, site, warpSize, word, lane));
}

bool vote(bool condition) {
  return exchange(Stop::kVote, __builtin_return_address(0), warpSize, condition) != 0;
}

}  // namespace executor
