// The two inner loops of every convolution: a product and a copy. Only they are compiled for each
// instruction set and type. What calls them knows neither, and describes the work with tables.
#pragma once

#include <cstdint>

namespace jrx::cpu::conv {

// What the lanes of a vector hold.
enum class Form {
  kWide,       // neighbouring columns, which share one source element
  kThin,       // neighbouring source elements, which add up to one column
  kGrouped,    // the columns of several groups, each of which picks its own source element
  kDepthwise,  // neighbouring groups, of one column and one source element
};

constexpr bool is_of_groups(Form form) {
  return form == Form::kGrouped || form == Form::kDepthwise;
}

constexpr int kLineBytes = 64;
constexpr int kForms = 4;
constexpr int kMaxVectors = 4;
constexpr int kMaxRows = 8;

// In elements. `other` leads into the result for a row, and into the factors for a term.
struct Offsets {
  int64_t source, other;
};

// The columns that a row holds in registers at once.
struct Strip {
  int64_t source, factors, result;
  int columns, vectors;
};

template <class T>
struct Span {
  const T *begin, *end;
};

// For every row, and every column of a strip,
//
//   result[row.other + column] = the sum over the terms of
//       source[row.source + term.source] * factors[term.other + column]
//
// where the strip adds its own offsets, and the form adds the lane's. Loads are of whole vectors,
// except from the source of kWide, and kMaxRows rows after the last must be readable too.
struct Operands {
  const void *source, *factors;
  void* result;
  Span<Offsets> rows, terms;
};

struct Product : Operands {
  Span<Strip> strips;                    // with equally many vectors
  bool accumulate;                       // adds to the result
  bool result_is_cold;                   // and so worth fetching while the terms are summed
  int64_t column_stride;                 // kThin: of the factors
  int64_t group_sources, group_columns;  // kGrouped
};

// Element j of line i is from[i * from_stride + j].
struct Copy {
  const void* from;
  void* to;
  int64_t lines, length;
  int64_t from_stride, to_stride;
};

// Converts as it copies.
struct Copier {
  void (*straight)(const Copy&);    // to[i * to_stride + j]
  void (*transposed)(const Copy&);  // to[j * to_stride + i]
  int from_bytes, to_bytes;
};

struct Microkernels {
  int bytes;  // of an accumulator
  int lanes;
  int max_vectors;  // in a strip of kWide or kThin; the others have one
  void (*multiply[kForms][kMaxVectors])(const Product&);  // by form, and by vectors less one
  Copier load, store;  // from the operands' type to accumulators, and from those to the result's
};

}  // namespace jrx::cpu::conv
