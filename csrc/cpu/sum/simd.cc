// A sum on the CPU, as plan/sum.h lays it out. The plan depends on the shape alone, and threads
// take whole tiles, so their number does not change the bits.
#include "cpu/ranges.h"
#include "cpu/sum/collapse.h"
#include "cpu/sum/slabs.h"
#include "cpu/sum/terms.h"
#include "cpu/workspace.h"
#include "plan/sum.h"

namespace jrx::cpu::JRX_ISA {
namespace {

constexpr int64_t kItems = 128;
// The parts of a split sum: enough for the items at any width.
constexpr int64_t kMaxParts = 2 * kItems * kWideLine;

// A smaller operand may be in cache, where streams gain nothing and narrow tiles share better.
template <class In>
bool is_uncached(const SumShape& shape) {
  constexpr int64_t kUncachedBytes = 4 << 20;
  return shape.elements() * int{sizeof(In)} >= kUncachedBytes;
}

// The elements in a term of a folded run.
template <class In>
constexpr int kPeriod = sizeof(In) < 4 ? 256 : 128;

template <class In>
SumTuning tuning_for(const SumShape& shape) {
  const bool is_wide = is_uncached<In>(shape) && shape.far > kMaxStreams;
  return {/*capacity=*/kLineCapacity,
          /*line=*/is_wide ? kWideLine : kLineCapacity,
          /*period=*/kPeriod<In>,
          /*alignment=*/1,
          /*narrow=*/1024,
          /*max_near=*/512,
          /*items=*/kItems,
          /*least=*/1 << 17};
}

// Rounds two vectors of sums of bfloat16. A NaN among those has no bit set in its lower half, so
// rounding leaves it as it is.
JRX_INLINE void store_bfloat_sums(const float* sums, Bfloat* target) {
  const auto rounded = [&](int i) JRX_LAMBDA {
    const Words bits = load_vector<Words>(sums + i * kSums<float>);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
#if defined(JRX_AVX2)
  store_vector(
      _mm256_permute4x64_epi64(_mm256_packus_epi32(__m256i(rounded(0)), __m256i(rounded(1))), 0xd8),
      target);
#else
  for (int i = 0; i < 2; ++i) {
    using Halves = Native<uint16_t, kVectorBytes / 2>::Type;
    store_vector(__builtin_convertvector(rounded(i), Halves), target + i * kSums<float>);
  }
#endif
}

// Stores A, or Narrow if that has the result's size. `sums` may be read to the end of its last
// vector.
template <class Narrow, class A>
void store_line(const A* sums, int count, void* result, int64_t offset, int result_bytes) {
  if constexpr (std::is_enum_v<Narrow>) {
    if (result_bytes == sizeof(Narrow)) {
      Narrow* const target = static_cast<Narrow*>(result) + offset;
      int i = 0;
      if constexpr (std::is_same_v<Narrow, Bfloat>) {
        for (; i + 2 * kSums<A> <= count; i += 2 * kSums<A>) {
          store_bfloat_sums(sums + i, target + i);
        }
      }
      for (; i < count; i += kSums<A>) {
        store_sums(load_sums<A>(sums + i), target + i, count - i);
      }
      return;
    }
  }
  __builtin_memcpy(static_cast<A*>(result) + offset, sums, count * sizeof(A));
}

// Nothing, unless the plan's tiles are slabs that are best read side by side.
template <class In, class A>
std::optional<Slabs<In, A>> slabs_of(const SumShape& shape, const SumPlan& plan) {
  if (!is_uncached<In>(shape) || plan.rows > 1 || plan.splits > 1) return {};
  const bool is_single = plan.has_single_terms();
  // Short rows have a faster way, and a fold with groups would take two collapses.
  if (is_single ? plan.inner == 1 : plan.near > 1) return {};
  const int inner = is_single ? plan.inner : plan.groups_per_tile * plan.inner;
  const int64_t count = is_single ? plan.near : plan.folded_run / inner;
  if (!Slabs<In, A>::suit(count, inner)) return {};
  return Slabs<In, A>(static_cast<int>(count), inner, kPeriod<In>);
}

template <class In, class A, class Narrow>
void sum_tiles(const SumProblem& problem, const SumPlan& plan, void* result, int result_bytes,
               const Pool& pool) {
  const In* const operand = static_cast<const In*>(problem.operand);
  const Collapse<A> of_fold(plan.fold, plan.groups_per_tile * plan.near * plan.inner);
  const Collapse<A> of_groups(plan.near, plan.inner);
  const auto slabs = slabs_of<In, A>(problem.shape, plan);

  // Slabs and tiles of one term are collapsed straight from the operand, wherever there is room
  // for vectors to overhang.
  const bool is_single = plan.has_single_terms();
  const bool is_direct = slabs || (is_single && plan.near > 1 && of_groups.template reads<In>());
  const SumTile first = plan.tile(0);
  const int64_t last_direct = is_direct ? problem.shape.elements() - first.run - kOverhang : -1;
  // If they are all of one size, the quarters of a range are streams.
  const bool is_streamed = is_direct && is_uncached<In>(problem.shape) &&
                           (plan.outer == 1 || plan.middle % plan.groups_per_tile == 0) &&
                           (slabs || of_groups.template takes_turns<In>());

  const int lines =
      larger(3 + pairwise_depth(plan.rows * plan.steps),
             (is_streamed || slabs ? kStreams : 0) + (slabs ? Slabs<In, A>::kScratchLines : 0));
  const int pitch = larger((first.width + kOverhang + 15) / 16 * 16, kLinePitch);
  const int workers = workers_for(problem.shape.elements() * sizeof(In) / 8, plan.items(), pool);
  const Workspace scratch(workers, lines * pitch * sizeof(A));

  const auto sum_directly = [&](const SumTile& tile, int streams, int64_t tiles_apart, A* sums) {
    const In* const source = operand + tile.offset;
    const Lookahead next{source + (streams > 1 ? kNearBytes : kFarBytes) / sizeof(In), sizeof(In)};
    const Lines<In, A> all{source,  is_single ? tile.groups : 1, sums, next,
                           streams, tiles_apart * tile.run};
    slabs ? (*slabs)(all, sums + kStreams * kLinePitch) : of_groups(all);
    const int count = tile.groups * plan.inner;
    for (int i = 0; i < streams; ++i) {
      store_line<Narrow>(sums + i * kLinePitch, count, result,
                         tile.output + i * tiles_apart * count, result_bytes);
    }
  };

  const auto sum_terms = [&](const SumTile& tile, A* padded) {
    const In* const source = operand + tile.offset;
    A* line = padded + pitch;
    A* other = line + pitch;
    // A tile of one term needs no adding, so the next one arrives during its collapse instead.
    const Lookahead next =
        is_single ? Lookahead{source + tile.width, sizeof(In)} : Lookahead{line, 0};
    const auto reduce = [&](const Collapse<A>& collapse, int groups) {
      collapse(Lines<A, A>{line, groups, other, next});
      exchange(line, other);
    };
    TermAdder<In, A>(source, plan, tile, reinterpret_cast<In*>(padded), pitch)
        .add((tile.rows.end - tile.rows.begin) * (tile.steps.end - tile.steps.begin), line);
    if (plan.fold > 1) reduce(of_fold, 1);
    if (plan.near > 1) reduce(of_groups, tile.groups);
    store_line<Narrow>(line, tile.groups * plan.inner, result, tile.output, result_bytes);
  };

  // Ranges depend on the number of threads, but a tile gets the same bits in a stream as alone.
  for_ranges(pool, workers, plan.items(), [&](int worker, int64_t begin, int64_t end) {
    A* const own = static_cast<A*>(scratch.of(worker));
    const int64_t length =
        is_streamed ? (smaller(end, last_direct / first.run) - begin) / kStreams : 0;
    for (int64_t i = 0; i < length; ++i) sum_directly(plan.tile(begin + i), kStreams, length, own);
    for (int64_t item = begin + kStreams * larger(length, int64_t{0}); item < end; ++item) {
      const SumTile tile = plan.tile(item);
      tile.offset <= last_direct ? sum_directly(tile, 1, 0, own) : sum_terms(tile, own);
    }
  });
}

template <class In, class A, class Narrow>
void run_pass(const SumProblem& problem, const Pool& pool, int64_t max_parts) {
  const SumPlan plan = plan_sum(problem.shape, tuning_for<In>(problem.shape), max_parts);
  if (plan.splits == 1) {
    return sum_tiles<In, A, Narrow>(problem, plan, problem.result, problem.result_bytes, pool);
  }
  const Workspace parts(1, plan.splits * plan.outputs() * sizeof(A));
  sum_tiles<In, A, Narrow>(problem, plan, parts.of(0), sizeof(A), pool);
  run_pass<A, A, Narrow>(sum_of_parts(problem, plan.splits, parts.of(0)), pool, 0);
}

}  // namespace

void run(const SumProblem& problem, const Pool& pool) {
  count_call(SumKernel::kTiles);
  visit_types(problem, [&](auto in, auto accumulator) {
    using In = typename decltype(in)::Type;
    using A = typename decltype(accumulator)::Type;
    run_pass<In, A, std::conditional_t<std::is_enum_v<In>, In, A>>(problem, pool, kMaxParts);
  });
}

}  // namespace jrx::cpu::JRX_ISA
