// A file's bytes as text, and places in that text.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep::manifest {

// INVALID_ARGUMENT, as "`source`:`line`: `message`".
absl::Status ErrorAt(std::string_view source, size_t line, std::string_view message);

// Counted from 1.
size_t LineAt(std::string_view text, size_t offset);

// From UTF-8 or UTF-16, with or without byte-order marks, to UTF-8 without.
absl::StatusOr<std::string> DecodeText(std::string_view bytes, std::string_view source);

}  // namespace lockstep::manifest
