// What the two planar kernels share: patches of planes in LDS, and how they are cut and loaded.
//
// With channels first, each channel of a sample is a *plane*. A *patch* is the same rows and
// columns of some neighbouring planes, as float32, with zeros for the padding. Its rows start on 16
// bytes wherever they lie in memory, so the loops over taps test no bound and read whole vectors.
#pragma once

#include "gpu/conv/views.h"

namespace jrx::gpu::conv {

// Three blocks fit in the 64 KiB of a compute unit of CDNA.
constexpr int kPatchFloats = 21 * 1024 / sizeof(float);
// A row's taps lie in *slots*, in the order of their sources. A chunk is one vector of them.
constexpr int kChunkSlots = kPerVector<float>;

// Slot k joins target i with source (i * down + k + offset) / up, where that is whole.
struct PlanarAxis {
  int up, down, offset, taps;

  // Divides by `up`, which is 1 or 2, and rounds up.
  constexpr int sources_in(int slots) const { return (slots + up - 1) >> (up - 1); }
  // Of the targets from this one on.
  constexpr int first_source(int target) const { return sources_in(target * down + offset); }
};

// A thread takes a *strip* of neighbouring targets at a time. With a chunk it meets a *window*.
constexpr int planar_strip(int up) { return 8 * up; }
constexpr int planar_window(int up, int down) { return up == 2 ? 10 : down == 2 ? 20 : 12; }

// An array, and the size of its patches.
struct Planes {
  Buffer buffer;
  int64_t size;  // of the whole array
  int channels;  // in a group
  int height, width;
  Divider rows, vectors;  // of a patch: each row has so many loads of 16 bytes
  int pitch;

  constexpr int floats() const { return rows.divisor() * pitch; }  // of a plane
};

// A block takes a *tile* at a time: some rows and strips of the target, in some neighbouring
// groups.
struct Tiling {
  Planes source, target;
  PlanarAxis y, x;
  int first_slot;  // of a row, which gives every window an even start
  Divider chunks, strips, row_tiles, column_tiles;
  int groups;  // in a tile

  constexpr int patch_floats() const { return groups * source.channels * source.floats(); }
};

// Calls visit(T{}) for any type but float64. Only loads and stores depend on it.
template <class Visit>
JRX_DEVICE void with_type(Dtype dtype, const Visit& visit) {
  if (dtype == Dtype::kF32) return visit(float{});
  if (dtype == Dtype::kF16) return visit(Half{});
  visit(Bfloat{});
}

// 16 bytes from any element on, out of the two aligned vectors that hold them.
template <class T>
class Straddle {
  static constexpr int kWidth = kPerVector<T>;

 public:
  // Of those from `first` on, only the elements from `begin` to `end` have to exist.
  JRX_DEVICE void fetch(const T* array, int64_t size, int64_t first, int begin, int end) {
    begin_ = begin, end_ = end;
    if (begin >= end) return;
    shift_ = (reinterpret_cast<uintptr_t>(array) / sizeof(T) + first) % kWidth;
    const int64_t aligned = first - shift_;
    if (JRX_RARELY(aligned < 0 || aligned + 2 * kWidth > size)) {
      Vector<T> vector;
      JRX_UNROLL
      for (int e = 0; e < kWidth; ++e) {
        vector.elements[e] = array[first + smaller(larger(e, begin), end - 1)];
      }
      halves_[0] = pinned_vector(bit_cast<Bits128>(vector));
      shift_ = 0;
      return;
    }
    const Bits128* const vectors = reinterpret_cast<const Bits128*>(array + aligned);
    if (begin + shift_ < kWidth) halves_[0] = vectors[0];
    if (end + shift_ > kWidth) halves_[1] = vectors[1];
  }

  // The others are zero.
  JRX_DEVICE void widen(float (&values)[kWidth]) const {
    uint32_t words[8];
    bit_cast<Vector<uint32_t>>(halves_[0]).read(words);
    bit_cast<Vector<uint32_t>>(halves_[1]).read(words + 4);
    const int bytes = shift_ * sizeof(T);
    JRX_UNROLL
    for (int i = 0; i < 6; ++i) words[i] = select(bytes & 8, words[i + 2], words[i]);
    JRX_UNROLL
    for (int i = 0; i < 5; ++i) words[i] = select(bytes & 4, words[i + 1], words[i]);
    JRX_UNROLL
    for (int i = 0; i < 4; ++i) {
      words[i] =
          static_cast<uint32_t>((uint64_t{words[i + 1]} << 32 | words[i]) >> 8 * (bytes & 2));
    }
    JRX_UNROLL
    for (int e = 0; e < kWidth; ++e) {
      values[e] = select((e >= begin_) & (e < end_), element_of<T>(words, e), 0.0f);
    }
  }

 private:
  Bits128 halves_[2] = {};
  int shift_ = 0, begin_, end_;
};

// Fills the patch of `count` planes whose corner is (y, x). All threads must call this.
template <class T>
JRX_LONG_DEVICE void load_patch(const Planes& planes, int64_t first_plane, int count, int y, int x,
                                float* patch) {
  constexpr int kWidth = kPerVector<T>, kInFlight = 3;
  const int vectors = count * planes.rows.divisor() * planes.vectors.divisor();
  JRX_NO_UNROLL
  for (int first = threadIdx.x; first < vectors; first += kInFlight * kThreads) {
    Straddle<T> loads[kInFlight];
    Division places[kInFlight];
    JRX_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      places[i] = planes.vectors.divide(first + i * kThreads);
      const Division row = planes.rows.divide(places[i].quotient);
      const int at_y = y + row.remainder, at_x = x + places[i].remainder * kWidth;
      const bool has_row = row.quotient < count && is_below(at_y, planes.height);
      const int64_t line = has_row ? (first_plane + row.quotient) * planes.height + at_y : 0;
      loads[i].fetch(static_cast<const T*>(planes.buffer.data), planes.size,
                     line * planes.width + at_x, larger(-at_x, 0),
                     has_row ? smaller(planes.width - at_x, kWidth) : 0);
    }
    JRX_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      float values[kWidth];
      loads[i].widen(values);
      JRX_UNROLL
      for (int e = 0; e < kWidth; e += kQuad) {
        const int column = places[i].remainder * kWidth + e;
        if (first + i * kThreads < vectors && (e == 0 || column < planes.pitch)) {
          write_vectorised(patch + places[i].quotient * planes.pitch + column, values + e);
        }
      }
    }
  }
}

// From a patch, where `first` is aligned for as many at a time as divide the count.
template <int kCount>
JRX_LONG_DEVICE void read_floats(const float* first, float (&values)[kCount]) {
  JRX_UNROLL
  for (int e = 0; e < kCount; e += kCount % kQuad == 0 ? kQuad : 2) {
    if constexpr (kCount % kQuad == 0) {
      read_vectorised(first + e, values + e);
    } else {
      const uint64_t pair = *reinterpret_cast<const Bits64*>(first + e);
      values[e] = bit_cast<float>(static_cast<uint32_t>(pair));
      values[e + 1] = bit_cast<float>(static_cast<uint32_t>(pair >> 32));
    }
  }
}

// Keeps AMD's compiler from taking neighbouring sums in pairs. A pair's operands have to be in an
// even register and the next, so every other tap would cost moves.
template <int kCount>
JRX_DEVICE void unpair(float* sums) {
  JRX_UNROLL
  for (int i = 0; i < kCount; ++i) sums[i] = opaque_vector(sums[i]);
}

// Whether the layer is one for the planar kernels: small groups in one or two dimensions, with
// several taps, strides of 1 or 2, no dilation, and rows that fill half a strip.
inline bool is_planar(const Job& job) {
  constexpr int kMaxChannels = 8;
  const Gather& gather = job.gather;
  const ConvAxis &z = job.problem.axes[1], &y = job.problem.axes[2], &x = job.problem.axes[3];
  const auto suits = [](const GatherSide& side) {
    return side.strides[kX + 1] == 1 && side.channels <= kMaxChannels;
  };
  const auto is_plain = [](const ConvAxis& axis) { return axis.stride <= 2 && axis.dilation == 1; };
  const bool is_flat = z.coarse == 1 && z.fine == 1 && z.taps == 1 && z.padding == 0;
  return job.problem.dtype != Dtype::kF64 && suits(gather.source) && suits(gather.target) &&
         is_flat && is_plain(y) && is_plain(x) && gather.taps > 1 &&
         2 * gather.axes[kX + 1].positions() >= planar_strip(1);
}

// What LDS holds for each group beside the source's patch.
enum class Beside { kWeights, kTargets };

// Cuts the target into the largest tiles that fit in LDS, of up to `most_groups`. With `groups` of
// 0, none fits. The views must be within the bound.
inline Tiling plan_tiling(const Job& job, const Arrays& views, Beside beside, int64_t most_groups,
                          Narrower& narrow) {
  // Past so many rows, or under so many strips, cutting the rows adds the smaller edge.
  constexpr int kEnoughRows = 16, kFewStrips = 4;
  // More strips in a tile would only leave fewer blocks.
  constexpr int kMaxStrips = 4 * kThreads;
  const Gather& gather = job.gather;
  const auto plan_axis = [&](const ConvAxis& axis) {
    const int stride = narrow(axis.stride), taps = narrow(axis.taps);
    narrow.require(2 * (axis.coarse + axis.fine + axis.taps + std::abs(axis.padding)) +
                   kPatchFloats);
    if (gather.target.role == Role::kCoarse)
      return PlanarAxis{1, stride, narrow(-axis.padding), taps};
    return PlanarAxis{stride, 1, narrow(axis.padding - (taps - 1)), taps};
  };
  Tiling tiling{};
  const PlanarAxis y = tiling.y = plan_axis(job.problem.axes[kY + 1]);
  const PlanarAxis x = tiling.x = plan_axis(job.problem.axes[kX + 1]);
  tiling.first_slot = x.offset & (x.up - 1);
  tiling.x.offset -= tiling.first_slot;
  const int64_t chunks = divide_up(tiling.first_slot + int64_t{x.taps}, kChunkSlots);
  const int64_t sources = gather.source.channels, targets = gather.target.channels;
  const int64_t strip = planar_strip(x.up), height = views.target.sizes[kY];
  const int64_t all_strips = divide_up(views.target.sizes[kX], strip);
  // An odd number of vectors moves each row to other banks.
  const auto pitch_for = [](int64_t floats) { return (divide_up(floats, kQuad) | 1) * kQuad; };

  for (int64_t rows = std::min<int64_t>(height, kMaxStrips),
               strips = std::min<int64_t>(all_strips, kMaxStrips);
       narrow.all_fit();) {
    // As even as their number allows.
    const int64_t row_tiles = divide_up(height, rows), column_tiles = divide_up(all_strips, strips);
    rows = divide_up(height, row_tiles), strips = divide_up(all_strips, column_tiles);
    const int64_t source_rows = ((rows - 1) * y.down + y.taps - 1) / y.up + 1;
    const int64_t last_window = ((strips - 1) * strip * x.down + (chunks - 1) * kChunkSlots) / x.up;
    const int64_t source_pitch = pitch_for(last_window + planar_window(x.up, x.down));
    const int64_t target_pitch = pitch_for(strips * strip);
    const int64_t others =
        beside == Beside::kTargets ? rows * target_pitch : sources * y.taps * chunks * kChunkSlots;
    const int64_t groups =
        std::min(kPatchFloats / (sources * source_rows * source_pitch + targets * others),
                 kMaxStrips / (targets * rows * strips));
    if (groups > 0) {
      const auto planes = [&](const GatherSide& side, const ArrayView& array, int64_t count,
                              int64_t pitch) {
        return Planes{array.buffer,
                      job.problem.instances * side.size,
                      narrow(side.channels),
                      array.sizes[kY],
                      array.sizes[kX],
                      narrow.divider(count),
                      narrow.divider(divide_up(pitch, vector_width(job))),
                      narrow(pitch)};
      };
      tiling.source = planes(gather.source, views.source, source_rows, source_pitch);
      tiling.target = planes(gather.target, views.target, rows, target_pitch);
      tiling.chunks = narrow.divider(chunks);
      tiling.strips = narrow.divider(strips);
      tiling.row_tiles = narrow.divider(row_tiles);
      tiling.column_tiles = narrow.divider(column_tiles);
      tiling.groups = narrow(std::min(groups, most_groups));
      break;
    }
    if (rows == 1 && strips == 1) break;
    int64_t& cut = rows > kEnoughRows || (rows > 1 && strips <= kFewStrips) ? rows : strips;
    cut -= divide_up(cut, 16);
  }
  return tiling;
}

}  // namespace jrx::gpu::conv
