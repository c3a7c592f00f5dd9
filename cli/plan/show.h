// A node's successor as people may see it, and how it differs from another. Configs are rendered a
// second time for that, from masked values.
#pragma once

#include <string>
#include <vector>

#include "cli/mask.h"
#include "cli/plan/groups.h"
#include "cli/plan/predict.h"

namespace lockstep::cli {

struct ShownConfig {
  std::string TitleOf(const std::string& file) const;

  // By the name that the spec gives it.
  manifest::Reference reference;
  StringMap files;
};
using ShownConfigs = std::vector<ShownConfig>;

// Thread-safe.
class MaskedRenderer {
 public:
  // A secret value that differs from what `before` has seen shows as changed.
  explicit MaskedRenderer(const SetView& set_view, const MaskedRenderer* before = nullptr);

  // One for each of `nodes`. An error means that a template needs the real values.
  std::vector<absl::StatusOr<ShownConfigs>> Render(
      const std::vector<const preview::Assessment*>& nodes) const;

 private:
  const SetView& view_;
  const MaskedSources sources_;
  const preview::Inputs inputs_;
};

// The pod, with its configs under the names that the spec gives them, and without the annotations
// that follow from the rest.
Json ShownPod(const preview::Successor& successor);
// Its nodeResources, with the values of Secrets masked.
Json ShownResources(const preview::Successor& successor);

// Whether the configs of the two have other content, going by their names.
bool ConfigsDiffer(const preview::Successor& before, const preview::Successor& after);

struct ShownNode {
  const Prediction& prediction;
  // It may be empty unless ConfigsDiffer().
  absl::StatusOr<ShownConfigs> configs = ShownConfigs();
};

NodeDiff DiffOf(const ShownNode& before, const ShownNode& after);

}  // namespace lockstep::cli
