#include "runtime/fault.h"

#include <sanitizer/common_interface_defs.h>

#include <cstring>
#include <string_view>

namespace executor {

std::string source_lines(const void* site) {
  char frames[4096] = {};  // one string a frame, then an empty one
  __sanitizer_symbolize_pc(const_cast<void*>(site), "%s:%l", frames, sizeof(frames) - 1);
  std::string lines;
  for (const char* frame = frames; *frame != '\0'; frame += std::strlen(frame) + 1) {
    const std::string_view path = frame;
    const std::string_view line = path.substr(path.rfind('/') + 1);
    if (line.starts_with("hip_runtime.h") || line.starts_with("shuffle.h")) continue;
    if (line.starts_with("matrix_instructions.h")) continue;
    if (!lines.empty()) lines += " < ";
    lines += line;
  }
  return lines;
}

}  // namespace executor
