// Sums of random shapes against their definition.
#include <algorithm>
#include <iterator>

#include "case.h"
#include "terms.h"

namespace jrx::differential {
namespace {

struct Integers {
  Dtype dtype;
  const char* name;
  int bytes;
  bool is_signed;
};

constexpr Integers kIntegers[] = {
    {Dtype::kI8, "int8", 1, true},   {Dtype::kU8, "uint8", 1, false},
    {Dtype::kI16, "int16", 2, true}, {Dtype::kU16, "uint16", 2, false},
    {Dtype::kI32, "int32", 4, true}, {Dtype::kU32, "uint32", 4, false},
    {Dtype::kI64, "int64", 8, true}};

// Often a power of two or its neighbour, where the kernels change their ways.
int64_t draw_length(Random& random, double most, bool takes_the_rest) {
  const int64_t length = takes_the_rest ? std::max(most, 1.0) : random.size(most);
  if (length < 4 || !random.one_in(4)) return length;
  return (int64_t{1} << std::ilogb(length)) + random.between(-1, 1);
}

// Wide enough for a GPU's kernel of columns, and now and then deep enough for it to split the rows.
SumShape draw_columns(Case& trial) {
  Random& random = trial.random;
  const double room = trial.most_work(1 << 12, 1 << 17, 1 << 21);
  SumShape shape;
  shape.middle = 256 + draw_length(random, room / 64, false);
  shape.outer = random.one_in(2) ? 1 : random.size(std::max(room / shape.middle / 2, 1.0));
  shape.far = draw_length(random, room / shape.middle / shape.outer, true);
  return shape;
}

SumShape draw_shape(Case& trial) {
  Random& random = trial.random;
  if (random.one_in(6)) return draw_columns(trial);
  SumShape shape;
  int64_t* const lengths[] = {&shape.outer, &shape.far, &shape.middle, &shape.near};
  double room = trial.most_work(1 << 10, 1 << 15, 1 << 21) / random.size(trial.most(64, 16, 8));
  const int first = random.between(0, 1), count = random.between(1, 4 - first);
  const int start = random.below(count);
  for (int i = 0; i < count; ++i) {
    room /= *lengths[first + (start + i) % count] = draw_length(random, room, i == count - 1);
  }
  return shape;
}

// Calls visit(index of the result, index of the term) for each term.
template <class Visit>
void for_each_term(const SumShape& shape, const Visit& visit) {
  int64_t term = 0;
  for (int64_t outer = 0; outer < shape.outer; ++outer) {
    for (int64_t far = 0; far < shape.far; ++far) {
      for (int64_t middle = 0; middle < shape.middle; ++middle) {
        const int64_t first = (outer * shape.middle + middle) * shape.inner;
        for (int64_t near = 0; near < shape.near; ++near) {
          for (int64_t inner = 0; inner < shape.inner; ++inner) visit(first + inner, term++);
        }
      }
    }
  }
}

void run(Case& trial, SumProblem problem, const std::string& types, const Array& operand,
         Array& result) {
  const SumShape& shape = problem.shape;
  trial.describe(text("%s, shape %ld x %ld x %ld x %ld x %ld", types.c_str(), shape.outer,
                      shape.far, shape.middle, shape.near, shape.inner));
  problem.operand = trial.device->operand(operand);
  problem.result = trial.device->result(result);
  trial.device->run(problem);
}

void check_floats(Case& trial, SumShape shape) {
  Random& random = trial.random;
  const Terms terms(random, shape.far * shape.near);
  const int parts = terms.operand_format().bytes > 2 && random.one_in(4) ? 2 : 1;
  FloatArray operand(terms.operand_format(), shape.elements(), parts);
  FloatArray result(terms.result_format(), shape.outputs(), parts);
  shape.inner = parts;

  terms.fill(operand, random);
  for (int count = terms.wants_specials() ? random.between(1, 4) : 0; count > 0; --count) {
    const int64_t index = random.below(operand.size());
    operand.set(index, Terms::draw_special(random));
  }
  run(trial, {shape, terms.dtype(), result.format().bytes}, terms.description(), operand, result);

  std::vector<Total> totals(shape.outputs());
  for_each_term(shape, [&](int64_t output, int64_t term) { totals[output].add(operand[term]); });
  for (int64_t i = 0; i < shape.outputs(); ++i) terms.check(result, i, totals[i]);
}

// Every supported CPU is little-endian.
uint64_t widened(const Array& array, int64_t index, bool is_signed) {
  const unsigned char* const bytes = &array.bytes[index * array.alignment];
  uint64_t value = is_signed && bytes[array.alignment - 1] >= 0x80 ? -1 : 0;
  for (int i = array.alignment - 1; i >= 0; --i) value = value << 8 | bytes[i];
  return value;
}

// The terms span their type, or all lie at one of its ends, so that narrow partial sums would wrap.
void check_integers(Case& trial, const SumShape& shape) {
  Random& random = trial.random;
  const Integers& type = kIntegers[random.below(std::size(kIntegers))];
  const int result_bytes = type.bytes == 8 || random.one_in(2) ? 8 : 4;
  Array operand(shape.elements(), type.bytes), result(shape.outputs(), result_bytes);
  const int constant = random.one_in(4) ? random.one_of({0x7f, 0x80, 0xff}) : 0;
  for (unsigned char& byte : operand.bytes) byte = constant ? constant : random.bits();
  run(trial, {shape, type.dtype, result_bytes}, text("%s to %d bytes", type.name, result_bytes),
      operand, result);

  std::vector<uint64_t> totals(shape.outputs());
  for_each_term(shape, [&](int64_t output, int64_t term) {
    totals[output] += widened(operand, term, type.is_signed);
  });
  for (int64_t i = 0; i < shape.outputs(); ++i) {
    const uint64_t found = widened(result, i, false);
    const uint64_t exact = result_bytes == 8 ? totals[i] : static_cast<uint32_t>(totals[i]);
    if (found != exact) throw Failure{text("result %ld is %#lx, not %#lx", i, found, exact)};
  }
}

}  // namespace

void check_sum(Case& trial) {
  const SumShape shape = draw_shape(trial);
  trial.random.one_in(3) ? check_integers(trial, shape) : check_floats(trial, shape);
}

}  // namespace jrx::differential
