// Decodes calls that factor and solve. Their kernels take too long to compile with sanitizers.
#include "ffi/solve.h"

#include <string>

#include "arrays.h"
#include "targets.h"

namespace fuzz {
namespace {

std::string maybe_misspelt(Input& input, std::string name) {
  if (input.spoils()) name[input.between(0, name.size() - 1)] = input.between(0, 127);
  if (input.spoils()) name.resize(input.between(0, name.size() + 1), 'u');
  return name;
}

// What the four targets have in common.
class SolveCall {
 public:
  explicit SolveCall(Input& input)
      : input_(input),
        arrays_(input),
        type_(input.one_of({ffi::F32, ffi::F64, ffi::C64, ffi::C128})),
        batch_(input.between(0, 4)),
        n_(input.size()) {
    ++solves.drawn;
    for (int64_t& size : batch_) size = size_or_zero();
    matrices_ = &arrays_.add_operand(type_, shape({n_, n_}));
  }

  void add_factors() { results_ = &arrays_.add_result(type_, shape({n_, n_})); }

  void add_sides(bool by_rows) {
    const int64_t count = size_or_zero();
    const Numbers own = by_rows ? shape({count, n_}) : shape({n_, count});
    sides_ = &arrays_.add_operand(type_, own);
    results_ = &arrays_.add_result(type_, own);
  }

  Array& add_index_operand() { return arrays_.add_operand(ffi::S32, shape({n_})); }
  Array& add_index_result() { return arrays_.add_result(ffi::S32, shape({n_})); }
  void place() { arrays_.place(); }

  ffi::AnyBuffer matrices() const { return matrices_->buffer(); }
  ffi::AnyBuffer sides() const { return sides_->buffer(); }
  ffi::AnyBuffer results() const { return results_->buffer(); }

  // Returns whether the call was accepted. If so, a kernel stays within its buffers.
  bool judge(const jrx::Status& status, jrx::SolveTask task) const {
    if (!arrays_.judge(status, n_ <= 32768)) return false;
    ++solves.accepted;
    const jrx::SolveProblem& p = problem;
    REQUIRE(p.task == task && p.n >= 1 && p.n <= jrx::kMaxOrder);
    REQUIRE((p.batch == 0) == (results_->elements() == 0));
    REQUIRE(spans(*matrices_, p.matrices, size_of(p.dtype), p.n));
    REQUIRE(spans(*results_, p.results, size_of(p.dtype), sides_ ? p.count : p.n));
    REQUIRE(!sides_ || spans(*sides_, p.sides, size_of(p.dtype), p.count));
    return true;
  }

  bool spans_indices(const Array& array, const int32_t* data) const {
    return array.type == ffi::S32 && spans(array, data, sizeof(int32_t), 1);
  }

  jrx::SolveProblem problem;

 private:
  int64_t size_or_zero() { return input_.one_in(8) ? 0 : input_.size(); }

  Numbers shape(std::initializer_list<int64_t> last) const {
    Numbers sizes = batch_;
    sizes.insert(sizes.end(), last);
    return sizes;
  }

  // Whether the array is just what a kernel takes for so many columns a matrix.
  bool spans(const Array& array, const void* data, int element_bytes, double columns) const {
    const double bytes = columns * problem.batch * problem.n * element_bytes;
    return problem.batch == 0 || (data == array.raw.data && bytes == array.bytes());
  }

  Input& input_;
  Arrays arrays_;
  const ffi::DataType type_;
  Numbers batch_;
  const int64_t n_;
  const Array *matrices_, *sides_ = nullptr, *results_ = nullptr;
};

// The kernels rely on the order of two triangles, and on where their diagonal is.
void check_triangles(const jrx::SolveProblem& p, std::string_view factors, bool transposed,
                     bool conjugated) {
  const auto& [first, second] = p.triangles;
  if (factors == "lu") {
    REQUIRE(p.triangle_count == 2 && first.lower && !second.lower);
    REQUIRE(first.unit == !transposed && second.unit == transposed);
    REQUIRE(first.transposed == transposed && second.transposed == transposed);
    REQUIRE(first.conjugated == conjugated && second.conjugated == conjugated);
  } else if (factors.starts_with("cholesky")) {
    const bool is_upper = factors == "cholesky_upper";
    REQUIRE(is_upper || factors == "cholesky_lower");
    REQUIRE(p.triangle_count == 2 && first.lower && !second.lower && !first.unit && !second.unit);
    REQUIRE(first.transposed == is_upper && second.transposed == !is_upper);
    // The transpose of a Hermitian matrix is its conjugate.
    REQUIRE(first.conjugated == (is_upper != (transposed != conjugated)));
    REQUIRE(second.conjugated == !first.conjugated);
  } else {
    const std::string stored = first.lower != transposed ? "lower" : "upper";
    REQUIRE(p.triangle_count == 1 && factors == (first.unit ? "unit_" + stored : stored));
    REQUIRE(first.transposed == transposed && first.conjugated == conjugated);
  }
}

}  // namespace

void fuzz_lu(Input& input) {
  SolveCall call(input);
  call.add_factors();
  const Array &pivots = call.add_index_result(), &permutation = call.add_index_result();
  call.place();
  const jrx::Status status = jrx::LuTarget::decode(call.problem, call.matrices(), call.results(),
                                                   pivots.buffer(), permutation.buffer());
  if (!call.judge(status, jrx::SolveTask::kLu)) return;
  REQUIRE(call.spans_indices(pivots, call.problem.pivots));
  REQUIRE(call.spans_indices(permutation, call.problem.permutation));
}

void fuzz_cholesky(Input& input) {
  SolveCall call(input);
  call.add_factors();
  call.place();
  const std::string reads = maybe_misspelt(input, input.one_of({"lower", "upper", "both"}));
  const bool upper = input.one_in(2);
  const jrx::Status status =
      jrx::CholeskyTarget::decode(call.problem, call.matrices(), call.results(), reads, upper);
  if (!call.judge(status, jrx::SolveTask::kCholesky)) return;
  constexpr const char* kSources[] = {"lower", "upper", "both"};
  REQUIRE(reads == kSources[static_cast<int>(call.problem.hermitian)]);
  REQUIRE(call.problem.upper == upper);
}

void fuzz_solve(Input& input) {
  SolveCall call(input);
  call.add_sides(false);
  call.place();
  call.judge(jrx::SolveTarget::decode(call.problem, call.matrices(), call.sides(), call.results()),
             jrx::SolveTask::kSolve);
}

void fuzz_substitute(Input& input) {
  SolveCall call(input);
  const bool transposed = input.one_in(2), conjugated = input.one_in(2), by_rows = input.one_in(2);
  call.add_sides(by_rows);
  const std::string factors =
      maybe_misspelt(input, input.one_of({"lu", "lower", "upper", "unit_lower", "unit_upper",
                                          "cholesky_lower", "cholesky_upper"}));
  const Array* pivots = nullptr;
  std::vector<void*> buffers(input.spoils() ? input.between(0, 2) : factors == "lu");
  for (void*& buffer : buffers) {
    Array& array = call.add_index_operand();
    buffer = &array.raw;
    pivots = &array;
  }
  std::vector<XLA_FFI_ArgType> types(buffers.size(), XLA_FFI_ArgType_BUFFER);
  const XLA_FFI_Args list{XLA_FFI_Args_STRUCT_SIZE, nullptr, std::ssize(types), types.data(),
                          buffers.data()};
  call.place();

  const jrx::SolveProblem& p = call.problem;
  const jrx::Status status =
      jrx::SubstituteTarget::decode(call.problem, call.matrices(), call.sides(), {&list, 0},
                                    call.results(), factors, transposed, conjugated, by_rows);
  if (!call.judge(status, jrx::SolveTask::kSubstitute)) return;
  REQUIRE(p.by_rows == by_rows && buffers.size() == (factors == "lu"));
  REQUIRE(pivots ? call.spans_indices(*pivots, p.exchanges) : p.exchanges == nullptr);
  check_triangles(p, factors, transposed, conjugated);
}

}  // namespace fuzz
