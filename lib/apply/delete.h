// Deleting objects by the rules of pruning. With Options::wait, both return once they have gone.
#pragma once

#include <vector>

#include "lib/apply/apply.h"

namespace lockstep::apply {

// Prunes every member, and erases the record if none is left.
absl::StatusOr<Report> DeleteSet(const Context& context, Record& record);

// Deletes the objects that `manifests` name, with all their versions. Set Policy.named for it.
absl::StatusOr<Report> DeleteObjects(const Context& context,
                                     std::vector<manifest::Document> manifests);

}  // namespace lockstep::apply
