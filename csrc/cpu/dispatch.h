// The CPU back end. Each operation's simd.cc is compiled once for each instruction set, in the
// namespace that JRX_ISA names, and one set is picked at run time.
//
// The linker keeps one copy of an inline function, whichever flags it was compiled with. So all
// that a simd.cc includes must be inlined, depend on a vector type, or live in the set's namespace.
// tests/test_symbols.py checks that.
#pragma once

#include <string>
#include <vector>

#include "cpu/parallel.h"
#include "plan/operations.h"
#include "plan/status.h"

namespace jrx::cpu {

// Serves a problem with the active instruction set. Throws std::bad_alloc.
#define JRX_DECLARE_RUN(Name) void run(const Name##Problem& problem, const Pool& pool);
JRX_FOR_EACH_OPERATION(JRX_DECLARE_RUN)

struct InstructionSet {
  const char* name;
#define JRX_DECLARE_ENTRY(Name) void (*run##Name)(const Name##Problem&, const Pool&);
  JRX_FOR_EACH_OPERATION(JRX_DECLARE_ENTRY)
};

// Those that this machine can run, the fastest first.
std::vector<std::string> usable_instruction_sets();

const InstructionSet& active_instruction_set();

Status use_instruction_set(const std::string& name);

}  // namespace jrx::cpu
