// The table of the instruction set that JRX_ISA names.
#include "cpu/dispatch.h"

namespace jrx::cpu::JRX_ISA {

JRX_FOR_EACH_OPERATION(JRX_DECLARE_RUN)

#define JRX_ENTRY(Name) &run,
extern const InstructionSet kKernels = {JRX_ISA_NAME, JRX_FOR_EACH_OPERATION(JRX_ENTRY)};

}  // namespace jrx::cpu::JRX_ISA
