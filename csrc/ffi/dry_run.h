// A call that has no memory yet, as Python describes it while it lowers a program. It goes through
// the same decoder as the real one will.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ffi/buffers.h"

namespace jrx {

struct CallTypes {
  using Array = std::pair<std::string, std::vector<int64_t>>;  // NumPy's name of a type; a shape
  using Attribute = std::variant<bool, int64_t, std::string, std::vector<int64_t>>;

  std::vector<Array> operands, results;
  std::map<std::string, Attribute> attributes;
};

// Throws std::invalid_argument if the call does not fit the handler's signature.
void dry_run(const ffi::Ffi& handler, CallTypes call);

// Calls use(problem), unless `decode` refuses the call. The real one will then say why.
template <class Signature, class Problem, class... Arguments, class Use>
void dry_run(Signature signature, Status (*decode)(Problem&, Arguments...), CallTypes call,
             Use use) {
  const auto handler = std::move(signature).To([&](Arguments... arguments) {
    Problem problem;
    if (decode(problem, arguments...).ok()) use(problem);
    return ffi::Error::Success();
  });
  dry_run(*handler, std::move(call));
}

}  // namespace jrx
