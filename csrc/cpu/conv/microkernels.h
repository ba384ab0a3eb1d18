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
  kPairs,      // the source elements of several groups of two, with a vector for each column
  kQuads,      // the same for groups of four
};

constexpr bool is_of_groups(Form form) { return form != Form::kWide && form != Form::kThin; }
constexpr bool is_segmented(Form form) { return form == Form::kPairs || form == Form::kQuads; }

constexpr int kLineBytes = 64;
constexpr int kForms = 6;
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

struct Arrays {
  const void *source, *factors;
  void* result;
};

// For every row, and every column of a strip,
//
//   result[row.other + column] = the sum over the terms of
//       source[row.source + term.source] * factors[term.other + column]
//
// where the strip adds its own offsets, and the form adds the lane's. Loads are of whole vectors,
// except from the source of kWide, and kMaxRows rows after the last must be readable too.
struct Operands : Arrays {
  Span<Offsets> rows, terms;
};

struct Product : Operands {
  Span<Strip> strips;  // with equally many vectors
  bool accumulate;     // adds to the result
  // What lies so many bytes after a row is fetched while its terms are summed. Zero for nothing.
  int64_t source_ahead, result_ahead;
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

using Multiply = void (*)(const Product&);

struct Microkernels {
  int bytes;  // of an accumulator
  int lanes;
  int max_vectors;  // in a strip of kWide or kThin
  // Null if there is none for a strip of so many vectors.
  Multiply (*product)(Form form, int64_t vectors, bool for_weights);
  Copier load, store;  // from the operands' type to accumulators, and from those to the result's
};

}  // namespace jrx::cpu::conv
