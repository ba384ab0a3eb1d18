// Which of a gather's arrays the inner loop uses where they lie, and not through a window.
#pragma once

#include "cpu/conv/panels.h"

namespace jrx::cpu::conv {

struct InPlace {
  bool source;  // it has no zeros round it, so terms that meet the padding are left out
  bool target;
};

// The choice changes the order of a sum, so `panels` must not depend on the number of threads.
InPlace choose_in_place(const FoldedGather& gather, const Microkernels& microkernels, Form form,
                        const Panels& panels, bool for_weights);

}  // namespace jrx::cpu::conv
