// The first step of a plan: works out what the objects of an input would be once it is applied.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/base/json.h"
#include "lib/kube/resource.h"

namespace lockstep::cli {

class Overlay {
 public:
  struct Entry {
    // Null if it would be pruned.
    Json object;
    // Where the input has it, as "SOURCE:LINE".
    std::string origin;
    bool changed = true;
  };

  // The first entry of a kind and key counts.
  void Add(const kube::Resource& resource, const kube::Key& key, Entry entry);

  // Null if the input leaves it alone.
  const Entry* Find(const kube::Resource& resource, const kube::Key& key) const;
  const std::map<kube::Key, Entry>& Of(const kube::Resource& resource) const;
  bool Changes(const kube::Resource& resource, const kube::Key& key) const;
  bool ChangesAny(const kube::Resource& resource) const;

  // Whether a custom resource names `key`, so that its controller may make it, as cert-manager
  // makes the Secret that a Certificate names.
  bool MayMake(const kube::Key& key) const { return named_.contains(key); }

 private:
  // By API version and kind.
  std::map<std::pair<std::string, std::string>, std::map<kube::Key, Entry>> entries_;
  std::set<kube::Key> named_;
};

struct DryRun {
  apply::Report report;
  Overlay overlay;
  // The rights for lack of which the API server has not checked an object, such as "patch secrets".
  std::set<std::string> missing_rights;
};

// As `lockstep diff`, with two differences. Each object is taken to be applied by whoever applied
// it last, so no field conflicts, and one that has left the manifest goes. And an account that may
// only read gets an answer too. REQUIRES: `context.options.dry_run`.
absl::StatusOr<DryRun> DryRunApply(const apply::Context& context,
                                   std::vector<manifest::Document> manifests,
                                   apply::Record* record);

// The input as it stands, for use without a cluster. `ns` is for manifests that name none.
absl::StatusOr<Overlay> OverlayOf(std::vector<manifest::Document> manifests, const std::string& ns);

}  // namespace lockstep::cli
