// Jinja2 settles which scope a name belongs to when it compiles a template. If the first thing that
// a scope does with a name is to set it, the name is that scope's from the start: a loop or macro
// that reads it earlier finds it undefined, and does not see the caller's variable of that name.
#pragma once

#include "lib/jinja/syntax.h"

namespace jinja {

// Lists those names in `unset`, for `root` and each block in it that has a scope of its own.
void FindUnsetNames(Node& root);

}  // namespace jinja
