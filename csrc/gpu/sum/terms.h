// The main loop of a sum: a thread adds up a series of 16-byte vectors in its registers.
//
// A vector may start at any element. If one access cannot fetch it, the thread loads the aligned
// pieces round it and shifts them together. Its neighbour loads the second piece too, so memory is
// still read once.
#pragma once

#include "gpu/sum/block.h"

namespace jrx::gpu {

// The vectors at `first`, `first + stride` and so on. Elements from `end` on count as zeros.
struct Series {
  int64_t first, stride, end;
};

// A vector on its way from memory.
template <class In, bool kAligned>
class Fetch {
  using Rest = std::conditional_t<kAccessAlignment == 4, uint32_t, Bits128>;
  static constexpr int kWords = 4 + sizeof(Rest) / 4;

 public:
  // The elements on either side of the vector that may be read with it.
  static constexpr int kMargin = kAligned ? 0 : kAccessAlignment / sizeof(In);

  JRX_DEVICE void start(const In* source) {
    if constexpr (!kAligned) shift_ = reinterpret_cast<uintptr_t>(source) % kAccessAlignment;
    const char* const aligned = reinterpret_cast<const char*>(source) - shift_;
    first_ = *reinterpret_cast<const GlobalBits128*>(aligned);
    if constexpr (!kAligned) rest_ = *reinterpret_cast<const Rest*>(aligned + 16);
  }

  JRX_DEVICE Vector<In> finish() const {
    if constexpr (kAligned) return bit_cast<Vector<In>>(first_);
    uint32_t words[kWords];
    __builtin_memcpy(words, &first_, sizeof(first_));
    __builtin_memcpy(words + 4, &rest_, sizeof(rest_));
    shift_words<2>(words);
    shift_words<1>(words);
    Vector<uint32_t> vector;
    JRX_UNROLL
    for (int i = 0; i < 4; ++i) {
      const uint64_t pair = uint64_t{words[i + 1]} << 32 | words[i];
      vector.elements[i] = static_cast<uint32_t>(sizeof(In) < 4 ? pair >> shift_ % 4 * 8 : pair);
    }
    return bit_cast<Vector<In>>(vector);
  }

 private:
  template <int kBy>
  JRX_DEVICE void shift_words(uint32_t (&words)[kWords]) const {
    if constexpr (4 * kBy >= sizeof(In) && 4 * kBy < kAccessAlignment) {
      JRX_UNROLL
      for (int i = 0; i + kBy < kWords; ++i) {
        const uint32_t own = words[i], next = words[i + kBy];
        words[i] = shift_ & 4 * kBy ? next : own;
      }
    }
  }

  Bits128 first_;
  Rest rest_;
  unsigned shift_ = 0;  // in bytes
};

template <class In, class A>
class Terms {
  static constexpr int kEach = kPerVector<In>;

 public:
  JRX_DEVICE Terms(const void* operand, int64_t elements)
      : operand_(static_cast<const In*>(operand)), elements_(elements) {}

  // Every thread's vectors lie whole vectors and pitches from `origin`. Those two are the same
  // throughout the block, so all of it takes the same loop.
  JRX_DEVICE void add(Series series, int64_t origin, int64_t pitch, A (&sums)[kEach]) const {
    if constexpr (sizeof(In) < kAccessAlignment) {
      if (!are_aligned(operand_ + origin, pitch * sizeof(In))) {
        return add<Fetch<In, false>>(series, origin, sums);
      }
    }
    add<Fetch<In, true>>(series, origin, sums);
  }

 private:
  template <class Load>
  JRX_DEVICE void add(Series series, int64_t origin, A (&sums)[kEach]) const {
    // Twice the loads in flight, unless shifting or widening them needs the registers.
    constexpr int kBatch =
        Load::kMargin == 0 && sizeof(A) <= 2 * sizeof(In) ? 2 * kInFlight : kInFlight;
    auto [at, stride, end] = series;
    // Two loops' multiples of it would not fit into the scalar registers that bytes leave.
    if constexpr (sizeof(In) == 1) stride = pinned_vector(stride);
    if constexpr (Load::kMargin > 0) at = add_by_elements(series, Load::kMargin, sums);

    // From here on, a load would leave the operand.
    const int64_t unsafe = elements_ - Load::kMargin - kEach + 1;
    const int64_t stop = smaller(end - kEach + 1, unsafe) - (kBatch - 1) * stride;
    JRX_NO_UNROLL
    for (; at < stop; at += kBatch * stride) {
      Load loads[kBatch];
      JRX_UNROLL
      for (int i = 0; i < kBatch; ++i) loads[i].start(operand_ + at + i * stride);
      JRX_UNROLL
      for (int first = 0; first < kBatch; first += kInFlight) {
        add_vectors([&](int i) JRX_LAMBDA { return loads[first + i].finish(); }, sums);
      }
    }

    // The last few are in flight together too: for a short series they are all there is. A
    // branch would make each wait for the one before, so a load too many goes to a line in cache.
    const int64_t spare = larger(origin, int64_t{Load::kMargin});
    JRX_NO_UNROLL
    while (at < smaller(end, unsafe)) {
      Load loads[kInFlight];
      int lengths[kInFlight];
      JRX_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const bool is_term = at < smaller(end, unsafe);
        loads[i].start(operand_ + (is_term ? at : spare));
        lengths[i] = is_term ? static_cast<int>(smaller(end - at, int64_t{kEach})) : 0;
        at += is_term ? stride : 0;
      }
      add_vectors([&](int i) JRX_LAMBDA { return cut(loads[i].finish(), lengths[i]); }, sums);
    }
    add_by_elements({at, stride, end}, end, sums);
  }

  template <class Get>
  JRX_DEVICE static void add_vectors(Get get, A (&sums)[kEach]) {
    static_assert(kInFlight == 4);
    // Four narrow integers cannot overflow a word. Unless it is pinned, the compiler widens each.
    using Four = std::conditional_t<std::is_integral_v<In> && sizeof(In) < 4, int32_t, A>;
    const Vector<In> a = get(0), b = get(1), c = get(2), d = get(3);
    JRX_UNROLL
    for (int e = 0; e < kEach; ++e) {
      const Four four = (widened<Four>(a.elements[e]) + widened<Four>(b.elements[e])) +
                        (widened<Four>(c.elements[e]) + widened<Four>(d.elements[e]));
      sums[e] += std::is_same_v<Four, A> ? four : pinned_vector(four);
    }
  }

  // Keeps the first `length` elements.
  JRX_DEVICE static Vector<In> cut(Vector<In> vector, int length) {
    auto words = bit_cast<Vector<uint32_t>>(vector);
    JRX_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int bytes = larger(length * int{sizeof(In)} - 4 * i, 0);
      if (bytes < 4) words.elements[i] &= sizeof(In) < 4 ? (1u << 8 * bytes) - 1 : 0;
    }
    return bit_cast<Vector<In>>(words);
  }

  // For the operand's two ends. Adds the vectors that start before `stop`, and returns the next.
  JRX_DEVICE int64_t add_by_elements(Series series, int64_t stop, A (&sums)[kEach]) const {
    int64_t at = series.first;
    JRX_NO_UNROLL
    for (; JRX_RARELY(at < smaller(stop, series.end)); at += series.stride) {
      const int length = static_cast<int>(smaller(series.end - at, int64_t{kEach}));
      Vector<In> vector;
      JRX_UNROLL
      for (int e = 0; e < kEach; ++e) vector.elements[e] = operand_[at + smaller(e, length - 1)];
      vector = cut(vector, length);
      JRX_UNROLL
      for (int e = 0; e < kEach; ++e) sums[e] += widened<A>(vector.elements[e]);
    }
    return at;
  }

  const In* const operand_;
  const int64_t elements_;
};

}  // namespace jrx::gpu
