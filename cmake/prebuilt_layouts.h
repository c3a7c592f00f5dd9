// Comes first in every file of a sanitizer build. Abseil's and protobuf's headers change their
// layouts when they see a sanitizer, and would then disagree with the prebuilt libraries.
#pragma once

#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
