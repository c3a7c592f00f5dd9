// Keeps secret values out of what the CLI prints. They are masked before rendering, not after, so
// no template function can carry one through.
#pragma once

#include <string>

#include "lib/preview/children.h"
#include "lib/preview/sources.h"

namespace lockstep::cli {

inline constexpr const char* kMask = "********";

// Another reader's sources, with the value of each key of a Secret masked. Of an AMQPUser's
// credential only the password is.
class MaskedSources final : public preview::Sources {
 public:
  explicit MaskedSources(const preview::Sources& real) : real_(real) {}

  absl::StatusOr<preview::Source> Read(const std::string& node, const kube::Resource& resource,
                                       const kube::Key& key) const override;
  absl::StatusOr<bool> Exists(const std::string& node, const kube::Resource& resource,
                              const kube::Key& key) const override {
    return real_.Exists(node, resource, key);
  }
  absl::StatusOr<bool> IsNamespaced(const std::string& api_version,
                                    const std::string& kind) const override {
    return real_.IsNamespaced(api_version, kind);
  }

 private:
  const preview::Sources& real_;
};

// Masks the passwords of the node's users. It also drops the configs, so that each is rendered
// whole instead of being found to exist.
preview::Children Masked(preview::Children children);

}  // namespace lockstep::cli
