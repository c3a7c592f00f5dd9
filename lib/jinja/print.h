// Values as text, and Python's two ways to fill in a string.
#pragma once

#include <string>
#include <string_view>

#include "lib/jinja/function.h"
#include "lib/jinja/runtime.h"

namespace jinja {

// Python's str(). The plain dialect gives a string as it is, none as nothing, and the rest as JSON.
// The result lasts until the render ends.
std::string_view ToText(Runtime& runtime, Value value);

// What `{{ value }}` writes. It differs from ToText() in that Ansible writes nothing for none, and
// writes a tuple as a list.
std::string_view ToOutput(Runtime& runtime, Value value);

// Python's repr().
std::string Repr(Runtime& runtime, Value value, bool sort_keys = false);
std::string FloatRepr(double number);

// The entries of `dict`, in the order of their keys if `sorted`.
std::vector<Dict::Entry> EntriesOf(Runtime& runtime, Dict& dict, bool sorted);

// `format % values`, where `values` is a tuple, a map or a single value.
std::string FormatWithPercent(Runtime& runtime, std::string_view format, Value values);

// `format.format(...)`, where the format is the call's first argument.
std::string FormatWithBraces(const Call& call);

}  // namespace jinja
