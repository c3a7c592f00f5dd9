// The operators and functions of templates, as functions of their evaluated arguments.
#pragma once

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/json.h"

namespace lockstep::naming {

// The most that a template may produce, or hold in one string. It is also the size of a Secret.
inline constexpr size_t kMaxOutputBytes = 1 << 20;

using Arguments = absl::Span<const Json* const>;

struct Function {
  std::string_view name;
  // A letter for each parameter: s(tring), i(nteger), n(umber), l(ist), m(ap), or * for anything.
  std::string_view parameters;
  absl::StatusOr<Json> (*body)(Arguments arguments);

  // Checks the types first. Errors never quote an argument.
  absl::StatusOr<Json> Call(Arguments arguments) const;
};

absl::Span<const Function> Functions();

// Null if there is none. Operators go by their symbols.
const Function* FindFunction(std::string_view name, size_t arity);

// False for false, null, zero, and an empty string, list or map.
bool IsTruthy(const Json& value);

// A string as it is, null as nothing, and anything else as JSON.
std::string ToText(const Json& value);

}  // namespace lockstep::naming
