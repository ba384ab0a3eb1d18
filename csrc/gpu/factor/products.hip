// The matrix products of blocked.h, on the matrix cores of a target that has them for the type.
//
// A block takes a square of the result. Its two operands pass through LDS in slabs of 64 bytes'
// depth, and each slab is on its way while the one before it is used.
#include "gpu/factor/blocked.h"
#include "gpu/wave/matrix.h"

namespace jrx::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kSide = 64;  // of a block's square

template <class E>
constexpr int kSlabDepth = 64 / sizeof(E);

template <class E>
struct Arguments {
  typename Blocked<E>::Product product;
  int across, squares;  // in a row, and in all of one result
  int64_t first_block = 0;
};

// The padding puts the lines that a wave reads together in different banks.
template <class E>
using Slab = E[kSlabDepth<E>][kSide + 16];

template <class E>
struct alignas(16) Lds {
  Slab<E> a, b;
};

// A thread's two vectors of a slab, both from one row of the matrix. Zeros fill the slab.
template <class E>
class SlabPart {
  static constexpr int kEach = kPerVector<E>, kDepth = kSlabDepth<E>;

 public:
  // `lines` of the slab's kSide exist, from `first` on, and `depth` of its depths from k on.
  JRX_DEVICE void fetch(Permuted<E, int> matrix, bool lines_are_rows, int first, int lines, int k,
                        int depth) {
    JRX_UNROLL
    for (int at = 0; at < 2 * kEach; ++at) held_[at / kEach][at % kEach] = E(0);
    const int i = (lines_are_rows ? first : k) + row(lines_are_rows);
    if (i >= (lines_are_rows ? lines : depth)) return;
    const E* const source = matrix(i);
    const int start = lines_are_rows ? k : first, end = lines_are_rows ? depth : lines;
    if (start + (lines_are_rows ? kDepth : kSide) <= end) {
      JRX_UNROLL
      for (int v = 0; v < 2; ++v) load_vector(source + start + column(lines_are_rows, v), held_[v]);
      return;
    }
    JRX_UNROLL
    for (int at = 0; at < 2 * kEach; ++at) {
      const int j = start + column(lines_are_rows, at / kEach) + at % kEach;
      if (j < end) held_[at / kEach][at % kEach] = source[j];
    }
  }

  JRX_DEVICE void stage(Slab<E>& slab, bool lines_are_rows) const {
    JRX_UNROLL
    for (int v = 0; v < 2; ++v) {
      if (lines_are_rows) {
        JRX_UNROLL
        for (int e = 0; e < kEach; ++e) slab[column(true, v) + e][row(true)] = held_[v][e];
      } else {
        vector_at(&slab[row(false)][column(false, v)]).write(held_[v]);
      }
    }
  }

 private:
  JRX_DEVICE static unsigned sharing(bool lines_are_rows) {
    return kThreads / (lines_are_rows ? kSide : kDepth);
  }
  JRX_DEVICE static int row(bool lines_are_rows) {
    return lines_are_rows ? threadIdx.x / sharing(true) : threadIdx.x / sharing(false);
  }
  JRX_DEVICE static int column(bool lines_are_rows, int v) {
    const unsigned threads = sharing(lines_are_rows);
    return ((threadIdx.x & (threads - 1)) + v * threads) * kEach;
  }

  E held_[2][kEach];
};

// A wave's part of the square: products of 16 by 16, two down and kAcross across. A complex product
// is two real ones of twice the depth, which round as `subtract_product` does.
template <class E, class Cores>
class WaveSums {
  using R = RealOf<E>;
  static constexpr int kAcross = Cores::kLanes / 16;

 public:
  JRX_DEVICE static int top() { return threadIdx.x / Cores::kLanes % 2 * 32; }
  JRX_DEVICE static int left() { return threadIdx.x / Cores::kLanes / 2 * 16 * kAcross; }

  // Calls visit(i, j, entry) for each of this lane's entries, and keeps what it returns.
  template <class Visit>
  JRX_DEVICE void for_entries(Visit visit) {
    JRX_UNROLL
    for (int at = 0; at < 2 * Cores::kSums * kAcross; ++at) {
      const int down = at / kAcross / Cores::kSums, e = at / kAcross % Cores::kSums;
      const Place place = Cores::sum(this_thread() % Cores::kLanes, e);
      auto& parts = sums_[down][at % kAcross];
      const int i = top() + 16 * down + place.row, j = left() + at % kAcross * 16 + place.column;
      if constexpr (kIsComplex<E>) {
        const E entry = visit(i, j, E(parts[0][e], parts[1][e]));
        parts[0][e] = entry.re, parts[1][e] = entry.im;
      } else {
        parts[0][e] = visit(i, j, parts[0][e]);
      }
    }
  }

  // Leaves out the products that lie past so many columns.
  JRX_DEVICE void subtract(const Lds<E>& lds, int columns) {
    const unsigned lane = threadIdx.x % Cores::kLanes;
    JRX_UNROLL
    for (int k = 0; k < kSlabDepth<E> * kParts<E>; k += Cores::kDepth) {
      R a[2][Cores::kLeft], b[kParts<E>][Cores::kRight];
      JRX_UNROLL
      for (int at = 0; at < 2 * Cores::kLeft; ++at) {
        const int down = at / Cores::kLeft, e = at % Cores::kLeft;
        const Place place = Cores::left(lane, e);
        a[down][e] = -part(lds.a, k + place.column, top() + 16 * down + place.row);
      }
      JRX_UNROLL
      for (int across = 0; across < kAcross; ++across) {
        if (across == 2 && columns <= 32) break;
        JRX_UNROLL
        for (int e = 0; e < Cores::kRight; ++e) {
          const Place place = Cores::right(lane, e);
          const int depth = k + place.row, j = left() + 16 * across + place.column;
          const R x = part(lds.b, depth, j);
          b[0][e] = depth % kParts<E> == 0 ? x : -x;
          if constexpr (kIsComplex<E>) b[1][e] = part(lds.b, depth ^ 1, j);
        }
        JRX_UNROLL
        for (int at = 0; at < 2 * kParts<E>; ++at) {
          Cores::multiply_add(a[at % 2], b[at / 2], sums_[at % 2][across][at / 2]);
        }
      }
    }
  }

 private:
  // The slab as a real matrix, in which a complex line is two.
  JRX_DEVICE static R part(const Slab<E>& slab, unsigned depth, int i) {
    return reinterpret_cast<const R*>(&slab[depth / kParts<E>][i])[depth % kParts<E>];
  }

  R sums_[2][kAcross][kParts<E>][Cores::kSums] = {};
};

template <class E>
__global__ void JRX_LAUNCH_BOUNDS(kThreads, 2) subtract_products(Arguments<E> arguments) {
  const auto& p = arguments.product;
  const int64_t block = arguments.first_block + blockIdx.x, matrix = block / arguments.squares;
  const int square = static_cast<int>(block % arguments.squares);
  const int top = square / arguments.across * kSide, left = square % arguments.across * kSide;
  const Permuted<E, int> a = p.a.of(matrix), b = p.b.of(matrix), c = p.c.of(matrix);
  Lds<E>& lds = lds_as<Lds<E>>();

  SlabPart<E> of_a, of_b;
  const auto fetch = [&](int k) JRX_LAMBDA {
    of_a.fetch(a, !p.transposed, top, p.rows, k, p.depth);
    of_b.fetch(b, false, left, p.columns, k, p.depth);
  };
  fetch(0);
  with_matrix_cores<RealOf<E>>([&](auto cores) JRX_LAMBDA {
    WaveSums<E, decltype(cores)> sums;
    sums.for_entries([&](int i, int j, E) JRX_LAMBDA {
      return c(smaller(top + i, p.rows - 1))[smaller(left + j, p.columns - 1)];
    });
    JRX_NO_UNROLL
    for (int k = 0; k < p.depth; k += kSlabDepth<E>) {
      __syncthreads();
      of_a.stage(lds.a, !p.transposed);
      of_b.stage(lds.b, false);
      __syncthreads();
      fetch(k + kSlabDepth<E>);
      if (top + sums.top() < p.rows && left + sums.left() < p.columns) {
        sums.subtract(lds, p.columns - left);
      }
    }
    sums.for_entries([&](int i, int j, E entry) JRX_LAMBDA {
      if (top + i < p.rows && left + j < p.columns) c(top + i)[left + j] = entry;
      return entry;
    });
  });
}

}  // namespace

template <class E>
void Blocked<E>::subtract(Product product) {
  const int across = static_cast<int>(divide_up(product.columns, kSide));
  const int squares = across * static_cast<int>(divide_up(product.rows, kSide));
  launch(subtract_products<E>, {squares, kThreads, sizeof(Lds<E>)},
         Arguments<E>{product, across, squares});
}

#define JRX_INSTANTIATE(E) template void Blocked<E>::subtract(Product);
JRX_FOR_EACH_MATRIX_TYPE(JRX_INSTANTIATE)

}  // namespace jrx::gpu
