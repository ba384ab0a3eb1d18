// How a block shares out a weight gradient of few channels.
//
// A thread keeps a *cell* of the gradient in registers. A block is a table with a column for each
// cell, whose rows take turns at the terms. At the end the rows are added in LDS.
#pragma once

#include "gpu/conv/parts.h"

namespace jrx::gpu::conv {

// A thread's place in its block's table.
struct Seat {
  int column, row;  // the row is kThreads if the thread has no cell
};

struct Table {
  Divider lanes;  // the columns or the rows, whichever they run along
  int columns, rows;
  bool along_columns;

  // So many cells exist from the block's first on.
  JRX_DEVICE Seat take_seat(int cells) const {
    const Division lane = lanes.divide(threadIdx.x);
    const int column = along_columns ? lane.remainder : lane.quotient;
    const int row = along_columns ? lane.quotient : lane.remainder;
    const bool has_cell = column < columns && row < rows && column < cells;
    // Hidden from the compiler, which would otherwise keep their inputs in scalar registers.
    return {opaque_vector(has_cell ? column : 0), opaque_vector(has_cell ? row : kThreads)};
  }

  // Calls store(i, total) for each sum of a cell. They pass through LDS kWidth at a time, where a
  // column's rows are added in pairs and then share the stores. All threads must call this.
  template <int kWidth, class A, int kCount, class Store>
  JRX_DEVICE void add_rows(A (&sums)[kCount], Seat seat, Store store) const {
    static_assert(kCount % kWidth == 0);
    A* const table = reinterpret_cast<A*>(dynamic_lds());
    A* const own = table + threadIdx.x;
    const int top = along_columns ? seat.column : seat.column * rows;
    const int step = along_columns ? columns : 1;
    JRX_NO_UNROLL
    for (int first = 0; first < kCount; first += kWidth) {
      JRX_UNROLL
      for (int i = 0; i < kWidth; ++i) own[i * kThreads] = sums[i];
      // Registers cannot be indexed.
      JRX_UNROLL
      for (int i = kWidth; i < kCount; ++i) sums[i - kWidth] = sums[i];
      __syncthreads();
      JRX_NO_UNROLL
      for (int left = rows; left > 1; left = (left + 1) / 2) {
        if (seat.row < left / 2) {
          const A* const other = own + (left + 1) / 2 * step;
          JRX_UNROLL
          for (int i = 0; i < kWidth; ++i) own[i * kThreads] += other[i * kThreads];
        }
        __syncthreads();
      }
      JRX_NO_UNROLL
      for (int i = seat.row; i < kWidth; i += rows) store(first + i, table[i * kThreads + top]);
      __syncthreads();
    }
  }
};

template <class A>
constexpr int table_bytes(int width) {
  return width * kThreads * sizeof(A);
}

// For up to kThreads columns.
inline Table plan_table(int64_t columns, bool along_columns) {
  const int across = static_cast<int>(columns), down = kThreads / across;
  return {Divider(along_columns ? across : down), across, down, along_columns};
}

// The arguments of a kernel that spreads all cells evenly over tables.
struct CellViews : GradientViews {
  Table table;
  Divider cell_blocks;
  int cells, first_block;

  // What a thread sums. Finding it again after the loops leaves the registers to them.
  struct Share {
    Seat seat;
    int cell, slot, instance, begin, end;
  };

  JRX_LONG_DEVICE Share find_share() const {
    Digits block{static_cast<int>(first_block + blockIdx.x)};
    const int first_cell = block.take(cell_blocks) * table.columns;
    const Seat seat = table.take_seat(cells - first_cell);
    const int slot = block.rest, begin = begin_of(block.take(parts));
    const int end = seat.row < kThreads ? smaller(begin + part_length, terms) : 0;
    return {seat, first_cell + seat.column, slot, block.rest, begin + seat.row, end};
  }

  // Returns the blocks that one part of all instances takes.
  int64_t plan_cells(const Job& job, int64_t count, int most_columns, bool along_cells,
                     Narrower& narrow) {
    cells = narrow(count);
    const int64_t blocks = divide_up(cells, most_columns);
    cell_blocks = narrow.divider(blocks);
    table = plan_table(divide_up(cells, blocks), along_cells);
    narrow.require(blocks * table.columns + kThreads);
    return job.problem.instances * blocks;
  }
};

}  // namespace jrx::gpu::conv
