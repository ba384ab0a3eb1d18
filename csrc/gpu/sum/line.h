// A line of numbers in LDS, and how a block sums along one of its axes.
#pragma once

#include "gpu/sum/terms.h"
#include "gpu/wave/group.h"
#include "plan/divider.h"

namespace jrx::gpu {

// The most lanes that `group_reduce` takes. LDS begins with a sum for each such group of a block.
constexpr int kGroupLanes = 32;
constexpr int kGroupSumsBytes = kSumThreads / kGroupLanes * 8;

// A gap follows every 128 bytes, so that no power-of-two stride shares banks.
template <class E>
struct Line {
  static constexpr int kGap = sizeof(E) < 4 ? 4 / sizeof(E) : 1, kRun = 128 / sizeof(E);

  int start = kGroupSumsBytes;

  // The byte of LDS that follows so many elements.
  constexpr int end(unsigned width) const {
    return start + (width + width / kRun * kGap) * int{sizeof(E)};
  }
  JRX_DEVICE E& operator[](unsigned i) const {
    return *reinterpret_cast<E*>(dynamic_lds() + end(i));
  }
};

// A thread's sums take 32 bytes of LDS at most, or few blocks would be resident. Where they are
// larger, the block works as several teams. Those take the terms in turn, and share one line.
template <class In, class A>
struct Teams {
  static constexpr int kEach = kPerVector<In>;
  static constexpr int kCount = kEach * sizeof(A) > 32 ? kEach * sizeof(A) / 32 : 1;
  static constexpr int kThreads = kSumThreads / kCount;  // of one
  static constexpr int kWidth = kThreads * kEach;        // of the line

  JRX_DEVICE static int team() { return kCount == 1 ? 0 : threadIdx.x / kThreads; }
  JRX_DEVICE static int member() { return threadIdx.x % kThreads; }

  JRX_DEVICE static Series share(Series all) {
    return {all.first + team() * all.stride, kCount * all.stride, all.end};
  }

  // Lays the members' sums side by side. Ends with a barrier.
  JRX_DEVICE static void fill(Line<A> line, const A (&sums)[kEach]) {
    A* const own = &line[member() * kEach];
    JRX_NO_UNROLL
    for (int turn = 0; turn < kCount; ++turn) {
      if (turn == team()) {
        JRX_UNROLL
        for (int e = 0; e < kEach; ++e) own[e] = turn ? own[e] + sums[e] : sums[e];
      }
      __syncthreads();
    }
  }
};

// Sums the middle axis of a line [groups][count][inner]. Where results are few, threads share one.
class Collapse {
 public:
  Collapse(int most_groups, int count, int inner) : count_(count), inner_(inner) {
    while (most_groups * inner * 2 << sharing_ <= kSumThreads && 4 << sharing_ <= count) ++sharing_;
  }

  // The whole block calls this, for the line from element `first` on. One thread calls
  // put(index, sum) for each result.
  template <class A, class E, class Put>
  JRX_DEVICE void run(Line<E> line, int first, int groups, Put put) const {
    const int inner = inner_.divisor(), results = groups * inner, segment = count_ * inner;
    const int lane = threadIdx.x & ((1 << sharing_) - 1), step = inner << sharing_;
    const auto term = [&](int at) JRX_LAMBDA { return widened<A>(line[at]); };

    JRX_NO_UNROLL
    for (int done = 0; done < results; done += kSumThreads >> sharing_) {
      const int index = done + (threadIdx.x >> sharing_);
      A sum = 0;
      if (index < results) {
        const auto [group, column] = inner_.divide(index);
        const int begin = first + group * segment + column, end = begin + segment;
        int at = begin + lane * inner;
        JRX_NO_UNROLL
        for (; at + 3 * step < end; at += 4 * step) {
          at = pinned_vector(
              at);  // or the compiler would keep a counter for each part of an address
          sum += (term(at) + term(at + step)) + (term(at + 2 * step) + term(at + 3 * step));
        }
        if (at + step < end) {
          sum += term(at) + term(at + step);
          at += 2 * step;
        }
        if (at < end) sum += term(at);
      }
      if (sharing_ > 0) sum = across_threads(sum);
      if (index < results && lane == 0) put(index, sum);
    }
  }

 private:
  // Leaves the total in the first of the threads that share it.
  template <int kLanes = 2, class A>
  JRX_DEVICE A across_threads(A sum) const {
    if constexpr (kLanes < kGroupLanes) {
      if (kLanes == 1 << sharing_) return group_reduce<kLanes>(sum, Plus{});
      return across_threads<2 * kLanes>(sum);
    } else {
      sum = group_reduce<kGroupLanes>(sum, Plus{});
      const int groups = (1 << sharing_) / kGroupLanes;
      if (groups == 1) return sum;
      // With so few results, `run` comes here once.
      A* const sums = reinterpret_cast<A*>(dynamic_lds());
      const int own = threadIdx.x / kGroupLanes, other = threadIdx.x % kGroupLanes;
      if (other == 0) sums[own] = sum;
      __syncthreads();
      return group_reduce<kSumThreads / kGroupLanes>(other < groups ? sums[own ^ other] : A{0},
                                                     Plus{});
    }
  }

  int count_;
  Divider inner_;
  int sharing_ = 0;  // log2 of the threads for a result
};

}  // namespace jrx::gpu
