#include "cli/edit.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/status.h"
#include "lib/base/time.h"

namespace lockstep::cli {

absl::StatusOr<int> Make(const Cluster& cluster, const CommonFlags& flags, const Edit& edit) {
  RETURN_IF_ERROR(
      cluster.client.Patch(*edit.resource, edit.key, edit.patch, {.field_manager = "lockstep-cli"})
          .status());
  if (flags.json()) {
    PrintJson({{"kind", edit.resource->kind},
               {"namespace", edit.key.ns},
               {"name", edit.key.name},
               {"message", edit.message}});
  } else {
    std::cout << edit.message << '\n';
  }
  return 0;
}

Json Trigger(const char* annotation) {
  const std::string value = absl::StrCat(FormatTimestamp(absl::Now()), "-", RandomSuffix(4));
  return {{"metadata", {{"annotations", {{annotation, value}}}}}};
}

}  // namespace lockstep::cli
