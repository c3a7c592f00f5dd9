// Keeps secret values out of what the CLI prints. They are masked before rendering, not after, so
// no template function can carry one through.
#pragma once

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "lib/preview/children.h"
#include "lib/preview/sources.h"

namespace lockstep::cli {

inline constexpr const char* kMask = "********";
inline constexpr const char* kChangedMask = "***changed***";

// Another reader's sources, with the value of each key of a Secret masked. Of an AMQPUser's
// credential only the password is.
class MaskedSources final : public preview::Sources {
 public:
  // A key for which `before` has only seen other values gets kChangedMask, whichever Secret it
  // comes from. Both arguments must outlive this.
  explicit MaskedSources(const preview::Sources& real, const MaskedSources* before = nullptr)
      : real_(real), before_(before) {}

  // Masks the passwords of the node's users. It also drops the configs, so that each is rendered
  // whole instead of being found to exist.
  preview::Children Masked(preview::Children children) const;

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
  // The node that reads a value, and its key.
  using Place = std::pair<std::string, std::string>;

  const char* MaskFor(const Place& place, const std::string& value) const;
  bool HasSeenOnlyOthers(const Place& place, size_t hash) const;
  StringMap MaskCredential(const Place& place, StringMap credential) const;

  const preview::Sources& real_;
  const MaskedSources* const before_;
  mutable absl::Mutex mu_;
  // The hashes of the values.
  mutable absl::flat_hash_map<Place, absl::flat_hash_set<size_t>> seen_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::cli
