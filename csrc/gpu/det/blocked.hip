// Matrices too large for a tile. Each is copied to the workspace, balanced if need be, and factored
// there by gpu/factor/blocked.h. An inverse is solved for in the result's buffer.
#include "gpu/factor/blocked.h"

#include "gpu/det/kernels.h"
#include "gpu/det/results.h"

namespace jrx::gpu {
namespace {

// Both kernels here take a block a matrix.
constexpr int kThreads = 256;
using Block = Team<kThreads>;

// Where the parts of a matrix's workspace start, in bytes.
template <class E>
struct Layout {
  int pitch;
  int64_t progress, order, natural_order, exponents, bytes;

  explicit Layout(int n)
      : pitch(static_cast<int>(round_up(n, kPerVector<E>))),
        progress(int64_t{n} * pitch * sizeof(E)),
        order(progress + sizeof(Progress<E>)),
        natural_order(order + n * sizeof(int)),
        exponents(natural_order + n * sizeof(int)),
        bytes(round_up(exponents + 2 * n * sizeof(Exponent), 16)) {}
};

template <class E>
struct Arguments : DetArguments {
  LuBatch<E> lu;
  Strided<int> natural_order;
};

// Calls body(i, j) for each entry, with kAcross threads side by side in a row.
constexpr int kAcross = 32;

template <class Body>
JRX_DEVICE void for_entries(int n, Body body) {
  JRX_NO_UNROLL
  for (int i = threadIdx.x / kAcross; i < n; i += kThreads / kAcross) {
#pragma unroll 4
    for (int j = threadIdx.x % kAcross; j < n; j += kAcross) body(i, j);
  }
}

template <class E>
JRX_DEVICE bool is_plain(RowMajor<const E> a, int n, Block block) {
  using R = RealOf<E>;
  constexpr int kGroup = 16;
  RangeCheck<R> check;
  R most = 0;
  JRX_NO_UNROLL
  for (int i = threadIdx.x / kGroup; i < n; i += kThreads / kGroup) {
    R norm = 0;
#pragma unroll 8
    for (int j = threadIdx.x % kGroup; j < n; j += kGroup) norm += magnitude(a(i)[j]);
    norm = group_reduce<kGroup, true>(norm, Plus{});
    check.add_row(norm);
    most = larger(norm, most);
  }
  JRX_NO_UNROLL
  for (int j = threadIdx.x; j < n; j += kThreads) {
    // Nearly always the first entry settles that the column is large enough.
    R norm = 0;
    for (int i = 0; i < n && norm < 1 / Format<R>::kSafe; ++i) norm += magnitude(a(i)[j]);
    check.add_column(norm);
  }
  check.add_row(block.reduce(most, Larger{}));
  return !block.any(!check.is_plain());
}

template <class E>
__global__ void __launch_bounds__(kThreads) det_prepare(Arguments<E> arguments) {
  const LuBatch<E>& lu = arguments.lu;
  const int64_t matrix = arguments.block();
  const int n = lu.n;
  const RowMajor<const E> a{static_cast<const E*>(arguments.problem.matrices) + matrix * n * n, n};
  const RowMajor<E> copy{lu.factors.entries.of(matrix), lu.factors.pitch};
  const Block block(&lds_as<Block::Mailbox>());
  const Balancing<E> balancing(lu.exponents.of(matrix), n);

  const bool is_careful = !is_plain(a, n, block);
  const Scale scale = is_careful ? balancing.find(a.entries, true, block) : Scale();
  if (scale.is(Scale::kScaled)) {
    for_entries(n, [&](int i, int j) { copy(i)[j] = shifted(a(i)[j], -balancing.exponent(i, j)); });
  } else {
    for_entries(n, [&](int i, int j) { copy(i)[j] = a(i)[j]; });
  }
  for (int i = threadIdx.x; i < n; i += kThreads) {
    lu.factors.order.of(matrix)[i] = arguments.natural_order.of(matrix)[i] = i;
  }
  if (threadIdx.x == 0) *lu.progress.of(matrix) = {Determinant<E>(), scale, is_careful};
}

template <class E>
JRX_DEVICE RowMajor<E> result_of(const Arguments<E>& arguments) {
  const int n = arguments.lu.n;
  return {static_cast<E*>(arguments.problem.inverse) + arguments.block() * n * n, n};
}

// With P A = L U, the inverse solves L U X = P, and its transpose solves U' L' P X = I. So the
// right-hand sides, in the rows where X will be, are P or its transpose.
template <class E>
__global__ void __launch_bounds__(kThreads) det_right_sides(Arguments<E> arguments) {
  const int* const order = arguments.lu.factors.order.of(arguments.block());
  const RowMajor<E> x = result_of(arguments);
  for_entries(arguments.lu.n, [&](int i, int j) {
    x(i)[j] = E(arguments.problem.transposed ? order[j] == i : order[i] == j);
  });
}

template <class E>
__global__ void __launch_bounds__(kThreads) det_finish(Arguments<E> arguments) {
  const DetProblem& problem = arguments.problem;
  const int64_t matrix = arguments.block();
  const Progress<E>& progress = *arguments.lu.progress.of(matrix);
  const Results<E> results(progress.det, progress.scale);
  if (threadIdx.x == 0) results.store_scalars(problem, matrix);
  if (!problem.inverse || !results.needs_conversion(problem.cofactors)) return;

  const RowMajor<E> x = result_of(arguments);
  Conversion<E> convert = results.conversion(problem.cofactors);
  if (problem.cofactors) {
    RealOf<E> sum = 0;
    for_entries(problem.n, [&](int i, int j) { sum += magnitude(x(i)[j]); });
    convert.fail_if(Block(&lds_as<Block::Mailbox>()).any(convert.may_overflow(sum)));
  }
  const Balancing<E> balancing(arguments.lu.exponents.of(matrix), problem.n);
  for_entries(problem.n, [&](int i, int j) {
    const int row = problem.transposed ? i : j, column = problem.transposed ? j : i;
    x(i)[j] = convert(x(i)[j], convert.is_scaled ? balancing.exponent(row, column) : 0);
  });
}

template <class E>
Status launch_type(const DetProblem& problem, const Limits& limits, void* stream) {
  const int n = problem.n;
  const Layout<E> layout(n);
  const auto part = [&](auto tag, int64_t offset) {
    using T = typename decltype(tag)::Type;
    return Strided<T>{reinterpret_cast<T*>(static_cast<char*>(problem.workspace) + offset),
                      layout.bytes};
  };
  const LuBatch<E> lu{n,
                      {part(TypeTag<E>{}, 0), part(TypeTag<int>{}, layout.order), layout.pitch},
                      part(TypeTag<Progress<E>>{}, layout.progress),
                      part(TypeTag<int16_t>{}, layout.exponents)};
  const Arguments<E> arguments{{problem}, lu, part(TypeTag<int>{}, layout.natural_order)};
  const Grid grid{1, kThreads, sizeof(Block::Mailbox)};

  Blocked<E> blocked(problem.batch, limits, stream);
  blocked.launch(det_prepare<E>, grid, arguments);
  blocked.factor(lu);
  if (problem.inverse) {
    const Strided<E> entries{static_cast<E*>(problem.inverse), int64_t{n} * n * int{sizeof(E)}};
    const Strided<int> rows = problem.transposed ? lu.factors.order : arguments.natural_order;
    blocked.launch(det_right_sides<E>, grid, arguments);
    blocked.solve(lu.factors, n, problem.transposed, {entries, rows, n}, n);
  }
  blocked.launch(det_finish<E>, grid, arguments);
  return blocked.status();
}

}  // namespace

int64_t det_blocked_bytes(Dtype dtype, int n) {
  return visit_matrix_type(dtype,
                           [&](auto tag) { return Layout<typename decltype(tag)::Type>(n).bytes; });
}

Status launch_det_blocked(const DetProblem& problem, const Limits& limits, void* stream) {
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    return launch_type<typename decltype(tag)::Type>(problem, limits, stream);
  });
}

}  // namespace jrx::gpu
